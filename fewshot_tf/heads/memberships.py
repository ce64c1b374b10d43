"""How much each shot counts for each class, when some shots may have the wrong label."""

from typing import Any, NamedTuple

import tensorflow as tf

from fewshot_tf.layers import geometry


class Doubt(NamedTuple):
    """How readily a shot's label is doubted. Each value is a number, or a tensor that training moves."""

    wrong_share: Any = 0.15
    """The share of wrong labels that is expected before the episode is seen."""
    prior_strength: Any = 2.0
    """How many shots that expectation is worth."""
    sharpness: Any = 16.0
    """Multiplies a shot's fit to each prototype."""
    shrinkage: Any = 1.0
    """How many shots at the origin each prototype is pulled towards."""


def memberships(support: tf.Tensor, labels: tf.Tensor, doubt: Doubt, iterations: int) -> tf.Tensor:
    """`[tasks, views, supports, way]`, from centred shots of unit length and their one-hot labels.

    Each round weighs a shot's label against its distance to each prototype, computed without it. It also
    estimates the episode's share of wrong labels, so a clean episode is left almost alone.
    """
    gram = tf.matmul(support, support, transpose_b=True)
    class_sizes = tf.reduce_sum(labels, axis=2, keepdims=True)
    # A class's only shot has nothing to be judged by.
    is_judged = tf.reduce_sum(labels * class_sizes, axis=-1, keepdims=True) > 1
    judged_count = tf.reduce_sum(tf.cast(is_judged, tf.float32), axis=[2, 3], keepdims=True)
    other_classes = geometry.shares((1 - labels) * tf.minimum(class_sizes, 1))

    weights, wrong_share = labels, doubt.wrong_share
    for _ in range(iterations):
        prior = labels * (1 - wrong_share) + other_classes * wrong_share
        likelihood = tf.nn.softmax(doubt.sharpness * _fit(gram, weights, doubt.shrinkage))
        posterior = tf.where(is_judged, geometry.shares(prior * likelihood), labels)
        wrong_count = tf.reduce_sum(posterior * (1 - labels), axis=[2, 3], keepdims=True)
        expected_count = doubt.prior_strength * doubt.wrong_share
        wrong_share = (wrong_count + expected_count) / (judged_count + doubt.prior_strength)
        weights = (weights + posterior) / 2
    return weights


def _fit(gram: tf.Tensor, weights: tf.Tensor, shrinkage: Any) -> tf.Tensor:
    """Minus half the squared distance, up to a constant, to each prototype with the shot left out."""
    dots = gram @ weights
    counts = tf.reduce_sum(weights, axis=2, keepdims=True) - weights + shrinkage
    lengths_with_shot = tf.reduce_sum(dots * weights, axis=2, keepdims=True)
    lengths = lengths_with_shot - 2 * weights * dots + tf.square(weights)
    return (dots - weights) / counts - lengths / (2 * tf.square(counts))
