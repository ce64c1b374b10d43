"""A prototype head that doubts support pictures which disagree with their class."""

from typing import Any

import tensorflow as tf

from fewshot_tf.heads.head import Head
from fewshot_tf.layers import geometry
from pipelines.episode import Episode


class Robust(Head):
    """Our head for wrong labels: it re-estimates each shot's class, then classifies by whitened prototypes.

    A shot keeps its label with a probability that weighs the label against its distance to each
    class's prototype, computed without it. The share of wrong labels is estimated in each episode, so
    a clean one is left almost alone. The constants were chosen on miniImageNet's validation classes.

    Args:
        temperature: τ, which divides the scores.
        iterations: rounds of re-estimation.
        whitening_penalty: the larger, the nearer to plain prototypes.
        prior_wrong_share: the share of wrong labels that is expected before the episode is seen.

    Examples:
        >>> episode = fs.Episode.from_arrays([[4, 1], [1, 4]], ["a", "b"], [[1, 3], [3, 1]])
        >>> np.argmax(fs.heads.Robust()(episode), axis=-1)
        array([[[1, 0]]])
    """

    sharpness = 16.0
    shrinkage = 1.0
    prior_strength = 2.0

    def __init__(
        self,
        temperature: float | None = None,
        iterations: int = 8,
        whitening_penalty: float = 4.0,
        prior_wrong_share: float = 0.15,
        **kwargs: Any,
    ) -> None:
        super().__init__(temperature, **kwargs)
        self.iterations = iterations
        self.whitening_penalty = whitening_penalty
        self.prior_wrong_share = prior_wrong_share

    def scores(self, episode: Episode) -> tf.Tensor:
        episode = self.centred(episode)
        support, memberships = episode.support, self.memberships(episode)
        centres = geometry.class_means(support, memberships)
        # (I + RᵀR / λ)⁻¹ by Woodbury's identity: directions in which a class varies count for less.
        residuals = support * tf.reduce_sum(memberships, -1, keepdims=True) - memberships @ centres
        gram = tf.matmul(residuals, residuals, transpose_b=True)
        gram += self.whitening_penalty * tf.eye(tf.shape(support)[2])
        loadings = tf.linalg.solve(gram, tf.matmul(residuals, centres, transpose_b=True))
        whitened = centres - tf.matmul(loadings, residuals, transpose_a=True)
        offsets = tf.reduce_sum(centres * whitened, axis=-1)[..., None, :]
        return 2 * tf.matmul(episode.query, whitened, transpose_b=True) - offsets

    def memberships(self, episode: Episode) -> tf.Tensor:
        """How much each centred shot counts for each class: `[tasks, views, supports, way]`."""
        labels = episode.support_labels
        gram = tf.matmul(episode.support, episode.support, transpose_b=True)
        # A class's only shot has nothing to be judged by.
        is_judged = tf.reduce_sum(labels * tf.reduce_sum(labels, 2, keepdims=True), -1, keepdims=True) > 1
        judged = tf.cast(is_judged, tf.float32)
        elsewhere = geometry.shares((1 - labels) * geometry.class_mask(episode)[..., None, :])
        weights, wrong_share = labels, self.prior_wrong_share
        for _ in range(self.iterations):
            prior = labels * (1 - wrong_share) + elsewhere * wrong_share
            posterior = geometry.shares(prior * tf.nn.softmax(self.sharpness * self._fit(gram, weights)))
            posterior = tf.where(is_judged, posterior, labels)
            doubts = tf.reduce_sum(posterior * (1 - labels), [2, 3], keepdims=True)
            wrong_share = (doubts + self.prior_strength * self.prior_wrong_share) / (
                tf.reduce_sum(judged, [2, 3], keepdims=True) + self.prior_strength
            )
            weights = (weights + posterior) / 2
        return weights

    def _fit(self, gram: tf.Tensor, weights: tf.Tensor) -> tf.Tensor:
        """Minus half the squared distance, up to a constant, to each prototype with the shot left out."""
        dots = gram @ weights
        counts = tf.reduce_sum(weights, axis=2, keepdims=True) - weights + self.shrinkage
        lengths_with_shot = tf.reduce_sum(dots * weights, axis=2, keepdims=True)
        lengths = lengths_with_shot - 2 * weights * dots + tf.square(weights)
        return (dots - weights) / counts - lengths / (2 * tf.square(counts))
