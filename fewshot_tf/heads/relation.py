"""A learnt comparison of two maps."""

import math
from typing import Any

import keras
import tensorflow as tf

from fewshot_tf.heads.head import Head
from fewshot_tf.layers import geometry
from fewshot_tf.layers.conv_norm import ConvNorm
from pipelines.episode import Episode


class Relation(Head):
    """Relation Network (Sung et al., 2018): a small network scores a query's map beside each class's.

    A class's map is the mean of its shots', where the paper has their sum, so that any count will do.

    Args:
        temperature: τ, which divides the scores.
        filters: of the two convolutions.
        units: of the hidden layer after them.

    Examples:
        >>> maps = np.random.rand(3, 5, 5, 8)
        >>> fs.heads.Relation()(fs.Episode.from_arrays(maps[:2], ["a", "b"], maps[2:])).shape
        TensorShape([1, 1, 1, 2])
    """

    reads = "maps"

    def __init__(
        self, temperature: float | None = None, filters: int = 64, units: int = 8, **kwargs: Any
    ) -> None:
        super().__init__(temperature, **kwargs)
        self.blocks = [ConvNorm(filters, name=f"block{number}") for number in (1, 2)]
        # Leaky, since so few units can all die in the first steps.
        self.hidden = keras.layers.Dense(units, "leaky_relu", dtype=self.dtype, name="hidden")
        self.relation = keras.layers.Dense(1, dtype=self.dtype, name="relation")

    def call(self, episode: Episode, training: bool = False) -> tf.Tensor:
        classes = geometry.prototypes(episode)[:, :, None]
        queries = episode.query[:, :, :, None]
        pairs = tf.concat([classes + tf.zeros_like(queries), queries + tf.zeros_like(classes)], -1)  # Eq. 1
        maps = tf.reshape(pairs, [-1, *pairs.shape[4:]])
        for block in self.blocks:
            maps = tf.nn.relu(tf.nn.max_pool2d(block(maps, training=training), 2, 2, "SAME"))
        scores = self.relation(self.hidden(tf.reshape(maps, [-1, math.prod(maps.shape[1:])])))
        return self.as_logits(tf.reshape(scores, tf.shape(pairs)[:4]), episode)

    def classification_loss(
        self, episode: Episode, logits: tf.Tensor, labels: tf.Tensor, weights: tf.Tensor
    ) -> tf.Tensor:
        """Eq. 2: the squared error of each relation score, which is the logit's sigmoid."""
        errors = tf.square(tf.sigmoid(logits) - geometry.one_hot_like(labels, logits))
        return geometry.masked_mean(tf.reduce_sum(errors, axis=-1) * weights, episode.query_mask)
