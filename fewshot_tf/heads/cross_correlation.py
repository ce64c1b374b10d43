"""Attention to the places where two maps match."""

from typing import Any

import tensorflow as tf

from fewshot_tf.heads.head import Head
from fewshot_tf.layers import geometry
from fewshot_tf.layers.conv_norm import ConvNorm
from fewshot_tf.layers.saveable import SaveableLayer
from pipelines.episode import Episode

KEY_CHANNELS = 64
MATCHING_PLANES = 16
# In `[pairs, rows, columns, rows, columns, planes]`, the two maps change places.
SWAP_MAPS = (0, 3, 4, 1, 2, 5)


class CrossCorrelation(Head):
    """RENet's CCA (Kang et al., 2021, Eq. 3–5): a query and a shot are each pooled where they match.

    Args:
        temperature: τ, which divides the scores.
        attention_temperature: γ.

    Examples:
        >>> maps = np.random.rand(2, 3, 3, 16)
        >>> np.argmax(fs.heads.CrossCorrelation()(fs.Episode.from_arrays(maps, ["a", "b"], maps[::-1])), -1)
        array([[[1, 0]]])
    """

    reads = "maps"

    def __init__(
        self, temperature: float | None = 0.2, attention_temperature: float = 5.0, **kwargs: Any
    ) -> None:
        super().__init__(temperature, **kwargs)
        self.attention_temperature = attention_temperature
        self.project = ConvNorm(KEY_CHANNELS, 1, name="project")
        self.matching = [
            SeparableConv4D(1, MATCHING_PLANES, name="matching1"),
            SeparableConv4D(MATCHING_PLANES, 1, name="matching2"),
        ]

    def call(self, episode: Episode, training: bool = False) -> tf.Tensor:
        episode = geometry.with_items(episode, lambda maps: maps - tf.reduce_mean(maps, -1, keepdims=True))
        keys = geometry.with_items(
            episode, lambda maps: tf.math.l2_normalize(tf.nn.relu(self.project(maps, training=training)), -1)
        )

        def scores(query: tf.Tensor, query_keys: tf.Tensor) -> tf.Tensor:
            cosines = tf.einsum("tvsijd,tvqkld->tvqsijkl", keys.support, query_keys)  # Eq. 3
            matches = self._matches(cosines, training)  # [tasks, views, queries, supports, places, places]
            on_support = self._attention(matches)
            on_query = self._attention(tf.linalg.matrix_transpose(matches))
            support_places = geometry.places(episode.support)
            pooled_support = tf.einsum("tvqsp,tvspd->tvqsd", on_support, support_places)  # Eq. 5
            pooled_query = tf.einsum("tvqsp,tvqpd->tvqsd", on_query, geometry.places(query))
            return tf.reduce_sum(class_directions(pooled_support) * class_directions(pooled_query), axis=-1)

        def class_directions(pooled: tf.Tensor) -> tf.Tensor:
            """The sum over each class's shots, at unit length."""
            return tf.math.l2_normalize(tf.einsum("tvqsd,tvsc->tvqcd", pooled, episode.support_labels), -1)

        if training or not self.matching[-1].built:
            return self.as_logits(scores(episode.query, keys.query), episode)
        # A query at a time: all pairs of a large episode would take gigabytes.
        queries_first = [
            tf.transpose(maps, [2, 0, 1, 3, 4, 5])[:, :, :, None] for maps in (episode.query, keys.query)
        ]
        by_query = tf.map_fn(lambda maps: scores(*maps), queries_first, fn_output_signature=tf.float32)
        return self.as_logits(tf.transpose(by_query[:, :, :, 0], [1, 2, 0, 3]), episode)

    def _matches(self, cosines: tf.Tensor, training: bool) -> tf.Tensor:
        """The convolutions see each pair both ways round, so that the result is symmetric."""
        rows, columns = cosines.shape[-2:]
        pairs = tf.reshape(cosines, [-1, rows, columns, rows, columns, 1])
        both_ways = tf.concat([pairs, tf.transpose(pairs, SWAP_MAPS)], axis=0)
        hidden = tf.nn.relu(self.matching[0](both_ways, training=training))
        forward, backward = tf.split(self.matching[1](hidden, training=training), 2)
        shape = tf.concat([tf.shape(cosines)[:4], [rows * columns] * 2], axis=0)
        return tf.reshape(forward + tf.transpose(backward, SWAP_MAPS), shape)

    def _attention(self, matches: tf.Tensor) -> tf.Tensor:
        """Eq. 4 over the rows' places, which the authors' code first standardises."""
        matches -= tf.reduce_mean(matches, -2, keepdims=True)
        freedom = tf.maximum(tf.cast(tf.shape(matches)[-2] - 1, tf.float32), 1)
        matches *= tf.math.rsqrt(tf.reduce_sum(tf.square(matches), -2, keepdims=True) / freedom + 1e-5)
        return tf.reduce_mean(geometry.softmax_over_rows(matches / self.attention_temperature), axis=-1)


class SeparableConv4D(SaveableLayer):
    """On `[pairs, rows, columns, rows, columns, planes]`: a 3×3 convolution over each map's two axes."""

    def __init__(self, planes: int, filters: int, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.first = ConvNorm(planes, name="first")
        self.second = ConvNorm(planes, name="second")
        self.project = ConvNorm(filters, 1, name="project")

    def call(self, pairs: tf.Tensor, training: bool = False) -> tf.Tensor:
        sides = pairs.shape[1:5]

        def over_last_map(layer: ConvNorm, values: tf.Tensor) -> tf.Tensor:
            maps = layer(tf.reshape(values, [-1, *values.shape[3:]]), training=training)
            return tf.reshape(maps, [-1, *sides, layer.filters])

        swapped = over_last_map(self.first, tf.transpose(pairs, SWAP_MAPS))
        pairs = tf.nn.relu(tf.transpose(swapped, SWAP_MAPS))
        return over_last_map(self.project, over_last_map(self.second, pairs))
