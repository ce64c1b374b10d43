"""Rebuilding a query's map from a class's."""

import math
from typing import Any

import tensorflow as tf

from fewshot_tf.heads.head import DISTANCE_TEMPERATURE, Head
from fewshot_tf.layers import geometry
from pipelines.episode import Episode

WIDEST_UNSCALED = 64


class Reconstruction(Head):
    """FRN (Wertheimer et al., 2021): how well ridge regression on a class's places rebuilds the query's.

    Args:
        temperature: τ, which divides the scores.
        scale_wide_maps: divide maps of more than 64 channels by the root of that number. The authors' code
            does so for ResNet-12's 640 channels, and leaves Conv4's 64 alone.

    Examples:
        >>> maps = np.random.rand(2, 2, 2, 16)
        >>> np.argmax(fs.heads.Reconstruction()(fs.Episode.from_arrays(maps, ["a", "b"], maps[::-1])), -1)
        array([[[1, 0]]])
    """

    reads = "maps"

    def __init__(
        self, temperature: float | None = DISTANCE_TEMPERATURE, scale_wide_maps: bool = True, **kwargs: Any
    ) -> None:
        super().__init__(temperature, **kwargs)
        self.scale_wide_maps = scale_wide_maps
        self.alpha = self.add_weight((), "zeros", name="alpha")
        self.beta = self.add_weight((), "zeros", name="beta")
        self.gamma = self.add_weight((), "ones", name="gamma")

    @classmethod
    def from_config(cls, config: dict[str, Any]) -> "Reconstruction":
        """A head that was stored without `scale_wide_maps` was trained on unscaled maps."""
        return super().from_config({"scale_wide_maps": False} | config)

    def scores(self, episode: Episode) -> tf.Tensor:
        support = geometry.places(episode.support)  # [tasks, views, supports, places, dim]
        query = geometry.places(episode.query)
        places, dim = support.shape[-2:]
        if self.scale_wide_maps and dim > WIDEST_UNSCALED:
            support /= math.sqrt(dim)
            query /= math.sqrt(dim)
        shots = tf.reduce_sum(episode.support_labels, axis=2)[..., None, None]
        penalty = shots * places / dim * tf.exp(self.alpha) + 1e-6  # λ, Eq. 9
        gram = geometry.class_grams(support, episode.support_labels)
        hat = tf.linalg.solve(gram + penalty * tf.eye(dim), gram)  # Eq. 10
        residual = tf.exp(self.beta) * hat - tf.eye(dim)
        # ‖QR‖² = ⟨QᵀQ, RRᵀ⟩, which spares a rebuilt map for each query and class.
        query_squares = tf.matmul(query, query, transpose_a=True)
        residual_squares = tf.matmul(residual, residual, transpose_b=True)
        return -self.gamma * tf.einsum("tvqij,tvcij->tvqc", query_squares, residual_squares) / places
