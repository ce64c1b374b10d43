"""Pooling a map into the Brownian distance covariance of its channels."""

import math
from typing import Any

import keras
import numpy as np
import tensorflow as tf

from fewshot_tf.layers import geometry
from fewshot_tf.layers.adapter import Adapter
from fewshot_tf.layers.conv_norm import ConvNorm
from pipelines.episode import Episode


class DistanceCovariance(Adapter):
    """DeepBDC (Xie et al., 2022): each map becomes the upper triangle of its channels' BDC matrix.

    Args:
        most_channels: a map with more is first reduced to this many, by a 1×1 convolution.

    Examples:
        >>> maps = np.random.rand(2, 5, 5, 4)
        >>> fs.layers.DistanceCovariance()(fs.Episode.from_arrays(maps, ["a", "b"], maps)).query.shape
        TensorShape([1, 1, 2, 10])
    """

    reads = "maps"

    def __init__(self, most_channels: int = 128, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.most_channels = most_channels

    def build(self, episode_shape: Episode) -> None:
        rows, columns, channels = episode_shape.support[3:]
        first = keras.initializers.Constant(-math.log(2 * rows * columns))
        self.log_scale = self.add_weight((), first, name="log_scale")
        self.reduce = (
            ConvNorm(self.most_channels, 1, name="reduce") if channels > self.most_channels else None
        )

    def call(self, episode: Episode, training: bool = False) -> Episode:
        return geometry.with_items(episode, lambda maps: self._pooled(maps, training))

    def _pooled(self, maps: tf.Tensor, training: bool) -> tf.Tensor:
        if self.reduce is not None:
            maps = tf.nn.relu(self.reduce(maps, training=training))
        channels, count = tf.linalg.matrix_transpose(geometry.places(maps)), maps.shape[-1]
        squares = geometry.squared_distances(channels, channels) * (1 - tf.eye(count))
        distances = tf.sqrt(tf.exp(self.log_scale) * squares + 1e-5)
        for axis in (1, 2):  # double centring
            distances -= tf.reduce_mean(distances, axis, keepdims=True)
        return tf.gather(tf.reshape(distances, [-1, count**2]), np.flatnonzero(np.tri(count).T), axis=1)
