"""Rebuilding a query's map from a class's."""

from typing import Any

import tensorflow as tf

from fewshot_tf.heads.head import DISTANCE_TEMPERATURE, Head
from fewshot_tf.layers import geometry
from pipelines.episode import Episode


class Reconstruction(Head):
    """FRN (Wertheimer et al., 2021): how well ridge regression on a class's places rebuilds the query's.

    Args:
        temperature: τ, which divides the scores.

    Examples:
        >>> maps = np.random.rand(2, 2, 2, 16)
        >>> np.argmax(fs.heads.Reconstruction()(fs.Episode.from_arrays(maps, ["a", "b"], maps[::-1])), -1)
        array([[[1, 0]]])
    """

    reads = "maps"

    def __init__(self, temperature: float | None = DISTANCE_TEMPERATURE, **kwargs: Any) -> None:
        super().__init__(temperature, **kwargs)
        self.alpha, self.beta = (self.add_weight((), "zeros", name=name) for name in ("alpha", "beta"))
        self.gamma = self.add_weight((), "ones", name="gamma")

    def scores(self, episode: Episode) -> tf.Tensor:
        support, query = geometry.places(episode.support), geometry.places(episode.query)
        places, dim = support.shape[-2:]
        shots = tf.reduce_sum(episode.support_labels, axis=2)[..., None, None]
        penalty = shots * places / dim * tf.exp(self.alpha) + 1e-6  # λ, Eq. 9
        gram = geometry.class_grams(support, episode.support_labels)
        hat = tf.linalg.solve(gram + penalty * tf.eye(dim), gram)  # Eq. 10
        residual = tf.exp(self.beta) * hat - tf.eye(dim)
        # ‖QR‖² = ⟨QᵀQ, RRᵀ⟩, which spares a rebuilt map for each query and class.
        squares = tf.matmul(query, query, transpose_a=True), tf.matmul(residual, residual, transpose_b=True)
        return -self.gamma * tf.einsum("tvqij,tvcij->tvqc", *squares) / places
