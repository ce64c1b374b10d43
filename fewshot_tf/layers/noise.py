"""Dropout that follows the step's seed, so a resumed run draws the same masks."""

import itertools
from collections.abc import Iterator

import tensorflow as tf


def training_seed(training: bool | None, seed: tf.Tensor | None) -> tf.Tensor | None:
    """In training, the given seed or else a random one. Otherwise None, which means no noise."""
    if not training:
        return None
    return tf.random.uniform([2], 0, 2**31, tf.int64) if seed is None else seed


def split_seed(seed: tf.Tensor | None, count: int) -> list[tf.Tensor | None]:
    """Independent seeds from one. No seed means no noise, and stays so."""
    return [None] * count if seed is None else tf.unstack(tf.random.split(seed, count))


def seed_stream(seed: tf.Tensor | None) -> Iterator[tf.Tensor | None]:
    """The seed, then any number of others, so that a later part leaves an earlier one's noise alone."""
    yield seed
    for number in itertools.count(1):
        yield None if seed is None else tf.random.fold_in(seed, tf.constant(number, seed.dtype))


def dropout(values: tf.Tensor, rate: float, seed: tf.Tensor | None) -> tf.Tensor:
    if seed is None or not rate:
        return values
    return tf.nn.experimental.stateless_dropout(values, rate, seed)
