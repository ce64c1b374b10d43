"""Transductive information maximisation (Boudiaf et al., 2020), and α-TIM (Veilleux et al., 2021)."""

from typing import Any

import tensorflow as tf

from fewshot_tf.heads.descent import descend
from fewshot_tf.heads.head import Head
from fewshot_tf.layers import geometry
from pipelines.episode import Episode


class Tim(Head):
    """TIM-GD (Boudiaf et al., 2020): class weights fit the support, and spread the queries evenly.

    It minimises `support_weight`·CE + `conditional_weight`·H(Y|X) − H(Y). The gradient is written
    out, with classes as rows, which is several times faster than differentiating the loss.

    Args:
        temperature: τ, which divides the scores.
        iterations: steps of Adam.
        rate: their learning rate.

    Examples:
        >>> episode = fs.Episode.from_arrays([[4, 1], [1, 4]], ["a", "b"], [[1, 3], [3, 1]])
        >>> np.argmax(fs.heads.Tim(iterations=20)(episode), axis=-1)
        array([[[1, 0]]])
    """

    transductive = True
    support_weight = conditional_weight = 0.1

    def __init__(
        self, temperature: float | None = None, iterations: int = 1000, rate: float = 0.0001, **kwargs: Any
    ) -> None:
        super().__init__(temperature, **kwargs)
        self.iterations = iterations
        self.rate = rate

    def scores(self, episode: Episode) -> tf.Tensor:
        episode = episode._replace(
            support=tf.math.l2_normalize(episode.support, axis=-1),
            query=tf.math.l2_normalize(episode.query, axis=-1),
        )
        items, known, is_free = geometry.partly_labelled(episode)
        known = tf.linalg.matrix_transpose(known)  # [tasks, views, way, items]
        support_shares = self.support_weight * geometry.shares(tf.reduce_sum(known, axis=-2, keepdims=True))
        free_shares = geometry.shares(is_free)[..., None, :]
        absent = geometry.masked(0.0, geometry.class_mask(episode))[..., None]

        def gradient(weights: tf.Tensor) -> tf.Tensor:
            lengths = tf.reduce_sum(tf.square(weights), axis=-1, keepdims=True) / 2 / self.temperature
            # Subtracted, since oneDNN would fuse an addition into a kernel that is very slow on AVX2.
            logits = tf.matmul(weights / self.temperature, items, transpose_b=True) - (lengths - absent)
            chances = geometry.softmax_over_rows(logits)
            marginal = tf.reduce_sum(chances * free_shares, axis=-1, keepdims=True)
            slopes = self.conditional_weight * self.entropy_slope(chances, episode)
            slopes -= self.entropy_slope(marginal, episode)
            slopes -= tf.reduce_sum(slopes * chances, axis=-2, keepdims=True)
            errors = (chances - known) * support_shares + chances * slopes * free_shares
            class_errors = tf.reduce_sum(errors, axis=-1, keepdims=True)
            return (errors @ items - class_errors * weights) / self.temperature

        weights = descend(gradient, geometry.prototypes(episode), self.iterations, self.rate)
        return -geometry.squared_distances(episode.query, weights) / 2

    def entropy_slope(self, chances: tf.Tensor, episode: Episode) -> tf.Tensor:
        """The entropy's derivative by each probability, up to a constant."""
        return -tf.math.log(chances + 1e-12)


class AlphaTim(Tim):
    """α-TIM (Veilleux et al., 2021): TIM with Tsallis entropies, which allow unequal query counts.

    Args:
        temperature: τ, which divides the scores.
        iterations: steps of Adam.
        rate: their learning rate.

    Examples:
        >>> episode = fs.Episode.from_arrays([[4, 1], [1, 4]], ["a", "b"], [[1, 3], [3, 1]])
        >>> np.argmax(fs.heads.AlphaTim(iterations=20)(episode), axis=-1)
        array([[[1, 0]]])
    """

    support_weight = conditional_weight = 1.0

    def entropy_slope(self, chances: tf.Tensor, episode: Episode) -> tf.Tensor:
        # The authors' α is 2 for one shot and 7 for five or more; between them it rises evenly.
        shots = tf.reduce_sum(episode.support_labels, [2, 3]) / tf.reduce_sum(geometry.class_mask(episode), 2)
        alpha = tf.minimum(2 + 1.25 * (shots - 1), 7)[..., None, None]
        return -alpha / (alpha - 1) * tf.exp((alpha - 1) * tf.math.log(chances + 1e-12))
