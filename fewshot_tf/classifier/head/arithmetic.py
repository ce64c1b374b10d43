"""Small steps that the heads share. `xp` is NumPy, or `tf.experimental.numpy` for an export's graph."""

from types import ModuleType
from typing import Any

import numpy as np

Array = Any
"""A NumPy array or a tensor."""
ZERO = np.float32(0)


def no_values() -> np.ndarray:
    return np.zeros(0, np.float32)


def softmax(logits: Array, xp: ModuleType) -> Array:
    odds = xp.exp(logits - xp.max(logits, axis=1, keepdims=True))
    return odds / xp.sum(odds, axis=1, keepdims=True)


def bounded_log(values: Array, xp: ModuleType) -> Array:
    return xp.log(xp.maximum(values, np.float32(1e-4)))


def sigmoid(logits: Array, xp: ModuleType) -> Array:
    return 1 / (1 + xp.exp(xp.minimum(-logits, np.float32(80))))


def squared_lengths(rows: Array, xp: ModuleType) -> Array:
    # NumPy's `vecdot` makes no copy of the rows. TensorFlow lacks it.
    return np.vecdot(rows, rows) if xp is np else xp.sum(rows * rows, axis=1)
