"""A prototype head that doubts support pictures which disagree with their class."""

from typing import Any

import tensorflow as tf

from fewshot_tf.heads.head import Head
from fewshot_tf.heads.memberships import Doubt, memberships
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
        support = episode.support
        weights = memberships(support, episode.support_labels, Doubt(self.prior_wrong_share), self.iterations)
        centres = geometry.class_means(support, weights)
        # (I + RᵀR / λ)⁻¹ by Woodbury's identity: directions in which a class varies count for less.
        residuals = support * tf.reduce_sum(weights, -1, keepdims=True) - weights @ centres
        gram = tf.matmul(residuals, residuals, transpose_b=True)
        gram += self.whitening_penalty * tf.eye(tf.shape(support)[2])
        loadings = tf.linalg.solve(gram, tf.matmul(residuals, centres, transpose_b=True))
        whitened = centres - tf.matmul(loadings, residuals, transpose_a=True)
        offsets = tf.reduce_sum(centres * whitened, axis=-1)[..., None, :]
        return 2 * tf.matmul(episode.query, whitened, transpose_b=True) - offsets
