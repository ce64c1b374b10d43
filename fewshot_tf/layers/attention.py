"""MELR's cross-episode attention module, with the paper's variants and FEAT as options."""

import math
from typing import Any

import keras
import tensorflow as tf

from fewshot_tf.layers import geometry
from fewshot_tf.layers.adapter import Adapter
from fewshot_tf.layers.noise import dropout, split_seed, training_seed
from pipelines.episode import Episode
from pipelines.errors import one_of


class EpisodeAttention(Adapter):
    """CEAM (Fei et al., ICLR 2021): each view's features attend to the other views' support.

    Takes an `Episode` of features, `[tasks, views, items, dim]`, and returns the adapted one. A lone view
    attends to itself, as at test time.

    Args:
        across_views: False gives IEAM (Eq. 14), where every view attends to itself.
        keys: "support", "prototypes", "all" (Eq. 17), or "all-in-training" (Fig. 2b's All→All).
        targets: what is updated: "all", "query", "support", or "prototypes" (FEAT), which then
            take the support's place.
        block: "printed" is Eq. 2–5. "feat" adds an output layer, dropout and layer normalisation,
            which is what the parameter counts of Table 5 imply.
        merge: with more than two views, "mean" is Eq. 15 and "concat" is Eq. 16.
        attention_dropout: on the attention weights, in the "feat" block.
        output_dropout: on that block's output.

    Examples:
        >>> episode = fs.Episode.from_arrays([[4, 1], [1, 4]], ["a", "b"], [[1, 3], [3, 1]])
        >>> fs.layers.EpisodeAttention()(episode).query.shape
        TensorShape([1, 1, 2, 2])
    """

    def __init__(
        self,
        across_views: bool = True,
        keys: str = "support",
        targets: str = "all",
        block: str = "feat",
        merge: str = "mean",
        attention_dropout: float = 0.1,
        output_dropout: float = 0.5,
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        self.across_views = self.needs_pairs = across_views
        self.keys = one_of("keys", keys, ("support", "prototypes", "all", "all-in-training"))
        self.targets = one_of("targets", targets, ("all", "query", "support", "prototypes"))
        self.block = one_of("block", block, ("feat", "printed"))
        self.merge = one_of("merge", merge, ("mean", "concat"))
        self.attention_dropout, self.output_dropout = attention_dropout, output_dropout
        self.transductive = keys == "all"
        self.idle_arguments = ("attention_dropout", "output_dropout") if block == "printed" else ()

    def build(self, episode_shape: Episode) -> None:
        dim = episode_shape.support[-1]

        def matrix(name: str, initializer: str = "glorot_normal") -> keras.Variable:
            return self.add_weight((dim, dim), initializer, name=name)

        # The last matrix starts at zero, so that an untrained block adds nothing to good features.
        self.query_kernel, self.key_kernel = matrix("query_kernel"), matrix("key_kernel")
        self.value_kernel = matrix("value_kernel", "glorot_normal" if self.block == "feat" else "zeros")
        if self.block == "feat":
            self.output_kernel = matrix("output_kernel", "zeros")
            self.output_bias = self.add_weight((dim,), "zeros", name="output_bias")
            self.norm = keras.layers.LayerNormalization(epsilon=1e-5, dtype=self.dtype, name="norm")
            self.norm.build((None, None, None, dim))

    def call(self, episode: Episode, training: bool = False, seed: tf.Tensor | None = None) -> Episode:
        return self._adapt(episode, training, training_seed(training, seed))[0]

    def attention_weights(self, episode: Episode) -> tf.Tensor:
        """How much each target attends to each key at test time: `[tasks, views, targets, keys]`."""
        return self._adapt(episode, False, None)[1]

    def _adapt(self, episode: Episode, training: bool, seed: tf.Tensor | None) -> tuple[Episode, tf.Tensor]:
        key_kind = ("all" if training else "support") if self.keys == "all-in-training" else self.keys
        targets, _ = _select(episode, self.targets)
        key_sets = self._key_sets(*_select(episode, key_kind))
        results = [
            self.attend(targets, keys, mask[..., None, :], set_seed)
            for (keys, mask), set_seed in zip(key_sets, split_seed(seed, len(key_sets)), strict=True)
        ]
        adapted, weights = (tf.add_n(parts) / len(parts) for parts in zip(*results, strict=True))  # Eq. 15
        return _put_back(episode, self.targets, adapted), weights

    def attend(
        self, targets: tf.Tensor, keys: tf.Tensor, mask: tf.Tensor, seed: tf.Tensor | None = None
    ) -> tuple[tf.Tensor, tf.Tensor]:
        """MELR Eq. 2–5. The mask broadcasts to `[..., targets, keys]`."""
        attention_seed, output_seed = split_seed(seed if self.block == "feat" else None, 2)
        affinity = tf.matmul(
            _project(targets, self.query_kernel), _project(keys, self.key_kernel), transpose_b=True
        )
        weights = tf.nn.softmax(geometry.masked(affinity / math.sqrt(self.key_kernel.shape[0]), mask))
        update = dropout(weights, self.attention_dropout, attention_seed) @ _project(keys, self.value_kernel)
        if self.block == "printed":
            return targets + update, weights
        update = _project(update, self.output_kernel) + self.output_bias
        return self.norm(targets + dropout(update, self.output_dropout, output_seed)), weights

    def _key_sets(self, keys: tf.Tensor, mask: tf.Tensor) -> list[tuple[tf.Tensor, tf.Tensor]]:
        views = keys.shape[1]
        if views == 1 or not self.across_views:
            return [(keys, mask)]
        others = [(tf.roll(keys, shift, 1), tf.roll(mask, shift, 1)) for shift in range(1, views)]  # Eq. 6
        if self.merge == "mean":
            return others
        return [(tf.concat([k for k, _ in others], 2), tf.concat([m for _, m in others], 2))]  # Eq. 16


def _project(features: tf.Tensor, kernel: keras.Variable) -> tf.Tensor:
    return tf.tensordot(features, kernel.value, 1)


def _select(episode: Episode, kind: str) -> tuple[tf.Tensor, tf.Tensor]:
    match kind:
        case "all":
            return geometry.all_items(episode)
        case "prototypes":
            return geometry.prototypes(episode), geometry.class_mask(episode)
        case "support":
            return episode.support, episode.support_mask
        case "query":
            return episode.query, episode.query_mask
    raise ValueError(f"An episode has no part called '{kind}'.")


def _put_back(episode: Episode, kind: str, adapted: tf.Tensor) -> Episode:
    if kind == "all":
        support, query = geometry.split_items(adapted, episode)
        return episode._replace(support=support, query=query)
    if kind == "prototypes":
        present = geometry.class_mask(episode)
        return episode._replace(support=adapted, support_labels=tf.linalg.diag(present), support_mask=present)
    return episode._replace(**{kind: adapted})
