"""Heads by name. Listing them imports no TensorFlow."""

import pkgutil
from typing import TYPE_CHECKING, NamedTuple

if TYPE_CHECKING:
    from fewshot_tf.layers.heads.head import Head


class HeadEntry(NamedTuple):
    path: str
    temperature: float | None = 1.0
    """Its own τ; None where τ depends on the scale of the features."""
    centred: bool = False
    """It subtracts the mean of the backbone's training features."""
    learnt: bool = False
    """It has weights to train."""


HEADS = {
    "prototypes": HeadEntry("prototypes:Prototypes", temperature=None),
    "prototypes-unsquared": HeadEntry("prototypes:UnsquaredPrototypes"),
    "simpleshot": HeadEntry("prototypes:SimpleShot", temperature=0.1, centred=True),
    "semi-prototypes": HeadEntry("soft_k_means:SemiPrototypes", temperature=None),
    "tpn": HeadEntry("propagation:LabelPropagation", learnt=True),
}


def make_head(name: str, temperature: float) -> "Head":
    return pkgutil.resolve_name(f"{__name__}.{HEADS[name].path}")(temperature, name="head")
