"""The one episodic model, and the functions that make it each published method."""

from fewshot_tf.methods import published  # noqa: F401 (fills the registry)
