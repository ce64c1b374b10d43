"""EAEN's episode adaptive module, as printed and order-free."""

from itertools import pairwise
from typing import Any

import keras
import tensorflow as tf

from fewshot_tf.layers import geometry
from fewshot_tf.layers.adapter import Adapter
from pipelines.episode import Episode

WIDTHS = (64, 32, 1)
QUANTILES = 32


class EpisodeGate(Adapter):
    """EAEN (Liu and Wang, 2021): scales each feature dimension by its values over the episode.

    Takes an `Episode` of features, `[tasks, views, items, dim]`, and returns the scaled one.

    Args:
        order_free: as printed, Eq. 1 has a weight for each place in the episode, so it fits one
            episode size and can learn from the order of the queries. The order-free gate reads each
            dimension's quantiles instead.
        sees_queries: False gives the support-only "-S" variants.
        activation: σ, which the paper does not name.

    Examples:
        >>> episode = fs.Episode.from_arrays([[4, 1], [1, 4]], ["a", "b"], [[1, 3], [3, 1]])
        >>> gate = fs.layers.EpisodeGate(order_free=True)
        >>> gate(episode).query.shape, gate.transductive, gate.order_sensitive
        (TensorShape([1, 1, 2, 2]), True, False)
    """

    def __init__(
        self, order_free: bool = False, sees_queries: bool = True, activation: str = "softplus", **kwargs: Any
    ) -> None:
        super().__init__(**kwargs)
        self.order_free, self.sees_queries, self.activation = order_free, sees_queries, activation
        self.transductive = sees_queries
        self.order_sensitive = self.fixed_size = not order_free

    def build(self, episode_shape: Episode) -> None:
        if self.order_free:
            inputs = QUANTILES
        else:
            inputs = episode_shape.support[2] + (episode_shape.query[2] if self.sees_queries else 0)
        self.kernels = [
            self.add_weight(shape, "glorot_uniform", name=f"kernel{number}")
            for number, shape in enumerate(pairwise((inputs, *WIDTHS)), 1)
        ]

    def call(self, episode: Episode) -> Episode:
        items, mask = (
            geometry.all_items(episode) if self.sees_queries else (episode.support, episode.support_mask)
        )
        values = tf.linalg.matrix_transpose(items)  # [tasks, views, dim, items]
        if self.order_free:
            values = _quantiles(values, mask)
        for kernel in self.kernels:  # EAEN Eq. 1–3
            values = keras.activations.get(self.activation)(tf.tensordot(values, kernel.value, 1))
        scales = tf.linalg.matrix_transpose(values)
        return episode._replace(support=episode.support * scales, query=episode.query * scales)  # Eq. 4


def _quantiles(values: tf.Tensor, mask: tf.Tensor) -> tf.Tensor:
    """Evenly spaced quantiles of the last axis, largest first, by linear interpolation."""
    count = tf.shape(values)[-1]
    ranked = tf.math.top_k(geometry.masked(values, mask[..., None, :]), count).values
    ranks = tf.range(count, dtype=tf.float32)[:, None]
    last_rank = tf.maximum(tf.reduce_sum(mask, axis=-1) - 1, 0)[..., None, None]
    return ranked @ tf.nn.relu(1 - tf.abs(ranks - last_rank * tf.linspace(0.0, 1.0, QUANTILES)))
