"""Logistic regression on the support: the fine-tuning baseline of Chen et al. (ICLR 2019)."""

from typing import Any

import tensorflow as tf

from fewshot_tf.heads.descent import descend
from fewshot_tf.heads.head import Head
from fewshot_tf.layers import geometry
from pipelines.episode import Episode


class Logistic(Head):
    """The cosine classifier of Chen et al. (2019), started at the prototypes and fitted to the support.

    Args:
        temperature: τ, which divides the scores.
        iterations: steps of Adam.
        rate: their learning rate.

    Examples:
        >>> episode = fs.Episode.from_arrays([[4, 1], [1, 4]], ["a", "b"], [[1, 3], [3, 1]])
        >>> np.argmax(fs.heads.Logistic(iterations=20)(episode), axis=-1)
        array([[[1, 0]]])
    """

    def __init__(
        self, temperature: float | None = None, iterations: int = 200, rate: float = 0.0001, **kwargs: Any
    ) -> None:
        super().__init__(temperature, **kwargs)
        self.iterations = iterations
        self.rate = rate

    def scores(self, episode: Episode) -> tf.Tensor:
        episode = self.centred(episode)
        labels = tf.linalg.matrix_transpose(episode.support_labels)
        shares = geometry.shares(tf.reduce_sum(labels, axis=-2, keepdims=True)) / self.temperature
        absent = geometry.masked(0.0, geometry.class_mask(episode))[..., None]

        def gradient(weights: tf.Tensor) -> tf.Tensor:
            inverse_length = tf.math.rsqrt(tf.reduce_sum(tf.square(weights), -1, keepdims=True) + 1e-12)
            cosines = tf.matmul(weights, episode.support, transpose_b=True) * inverse_length
            errors = (geometry.softmax_over_rows(cosines / self.temperature + absent) - labels) * shares
            along = tf.reduce_sum(errors * cosines, axis=-1, keepdims=True) * tf.square(inverse_length)
            return (errors * inverse_length) @ episode.support - along * weights

        weights = descend(gradient, geometry.prototypes(episode), self.iterations, self.rate)
        return geometry.cosines(episode.query, weights)
