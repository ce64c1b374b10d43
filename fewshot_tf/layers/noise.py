"""Dropout that follows the step's seed, so a resumed run draws the same masks."""

import tensorflow as tf


def split_seed(seed: tf.Tensor | None, count: int) -> list[tf.Tensor | None]:
    """Independent seeds from one. No seed means no noise, and stays so."""
    return [None] * count if seed is None else tf.unstack(tf.random.split(seed, count))


def dropout(values: tf.Tensor, rate: float, seed: tf.Tensor | None) -> tf.Tensor:
    if seed is None or not rate:
        return values
    return tf.nn.experimental.stateless_dropout(values, rate, seed)
