"""What can be chosen about a model besides its parts' classes. Listing it imports no TensorFlow."""

from typing import Any

Options = dict[str, Any]
"""Arguments of a method's parts, by names of the form `PART.ARGUMENT`."""

MODEL_OPTIONS = ("pooling", "features", "mirror", "zooms")
POOLINGS = ("own", "average", "rms", "max", "bilinear", "bilinear-fine")
FEATURES = ("pooled", "map")
MOST_ZOOMS = 4

ROLES = ("gate", "attention", "consistency", "contrastive")
"""The parts that the option `ROLE.used` adds to any method, or takes from it."""
