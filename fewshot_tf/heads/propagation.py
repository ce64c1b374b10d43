"""The transductive propagation network's head (Liu et al., ICLR 2019)."""

import math
from typing import Any

import keras
import tensorflow as tf

from fewshot_tf.heads.head import Head
from fewshot_tf.layers import geometry
from pipelines.episode import Episode

SCALE_WIDTH = 8
# Much larger and the graph starts uniform, much smaller and it is empty; neither has a gradient.
FIRST_SCALE = 0.5


class LabelPropagation(Head):
    """TPN (Liu et al., 2019): labels spread over a graph whose length scales are learnt for each item.

    Args:
        temperature: τ, which divides the scores.
        neighbours: how many edges each item keeps.
        alpha: from 0 to 1, how far the labels spread.

    Examples:
        >>> episode = fs.Episode.from_arrays([[4, 1], [1, 4]], ["a", "b"], [[1, 3], [3, 1]])
        >>> np.argmax(fs.heads.LabelPropagation(alpha=0.5)(episode), axis=-1)
        array([[[1, 0]]])
    """

    transductive = True

    def __init__(
        self, temperature: float | None = None, neighbours: int = 20, alpha: float = 0.99, **kwargs: Any
    ) -> None:
        super().__init__(temperature, **kwargs)
        self.neighbours = neighbours
        self.alpha = alpha

    def build(self, episode_shape: Episode) -> None:
        super().build(episode_shape)
        self.hidden = keras.layers.Dense(SCALE_WIDTH, "tanh", dtype=self.dtype, name="scale_hidden")
        first = keras.initializers.Constant(math.log(FIRST_SCALE))
        self.log_scale = keras.layers.Dense(
            1, kernel_initializer="zeros", bias_initializer=first, dtype=self.dtype, name="log_scale"
        )
        self.hidden.build(episode_shape.support)
        self.log_scale.build((None, SCALE_WIDTH))

    def scores(self, episode: Episode) -> tf.Tensor:
        return geometry.split_items(self.propagate(episode), episode)[1]

    def classification_loss(
        self, episode: Episode, logits: tf.Tensor, labels: tf.Tensor, weights: tf.Tensor
    ) -> tf.Tensor:
        """TPN's loss covers the labelled support as well, which gets the queries' mean weight."""
        query_targets = geometry.one_hot_like(labels, logits) * episode.query_mask[..., None]
        targets = tf.concat([episode.support_labels, query_targets], axis=2)
        mean_weight = geometry.masked_mean(weights, episode.query_mask)[..., None]
        weights = tf.concat([mean_weight * episode.support_mask, weights], axis=2)
        losses = geometry.cross_entropy(self.as_logits(self.propagate(episode), episode), targets)
        return geometry.masked_mean(losses * weights, tf.reduce_sum(targets, -1))

    def propagate(self, episode: Episode) -> tf.Tensor:
        """(I − αS)⁻¹Y for support and queries: `[tasks, views, items, way]`."""
        items, known, _ = geometry.partly_labelled(episode)
        _, mask = geometry.all_items(episode)
        count = tf.shape(items)[2]
        scales = tf.exp(self.log_scale(self.hidden(tf.math.l2_normalize(items, axis=-1))))
        items = _standardised(items, mask) / scales
        similarity = tf.exp(-geometry.squared_distances(items, items) / 2)
        similarity *= mask[..., :, None] * mask[..., None, :]
        is_near = similarity >= tf.math.top_k(similarity, tf.minimum(self.neighbours, count)).values[..., -1:]
        graph = similarity * tf.cast(is_near | tf.linalg.matrix_transpose(is_near), tf.float32)
        inverse_root_degree = tf.math.rsqrt(tf.reduce_sum(graph, axis=-1) + 1e-12)
        graph *= inverse_root_degree[..., :, None] * inverse_root_degree[..., None, :]
        return tf.linalg.solve(tf.eye(count) - self.alpha * graph, known)


def _standardised(items: tf.Tensor, mask: tf.Tensor) -> tf.Tensor:
    """Centred, in units of the usual gap to a nearest neighbour, so that a gate cannot flatten the graph."""
    items -= geometry.item_mean(items, mask)
    others = mask[..., None, :] - tf.eye(tf.shape(items)[2])
    gaps = -tf.reduce_max(geometry.masked(-geometry.squared_distances(items, items), others), axis=-1)
    return items * tf.math.rsqrt(geometry.masked_mean(gaps, mask) + 1e-12)[..., None, None]
