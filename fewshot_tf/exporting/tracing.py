"""Tracing a function once. Saving traces a `tf.function` a second time, which is half of an export's work."""

from collections.abc import Callable, Sequence
from typing import Any

import tensorflow as tf


def traced(function: Callable[..., Any], inputs: Sequence[tf.TensorSpec]) -> Any:
    """The function's graph for these inputs, as a concrete function."""
    with tf.init_scope():
        return tf.function(function, autograph=False).get_concrete_function(*inputs)
