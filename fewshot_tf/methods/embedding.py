"""From pictures to features, through any Keras backbone."""

from dataclasses import dataclass

import keras
import tensorflow as tf

from fewshot_tf.layers.part import call_with
from fewshot_tf.layers.saveable import is_ours
from pipelines.errors import UserError, one_of


@dataclass(frozen=True)
class Embedding:
    """A backbone, and how its maps become vectors. `FewShotModel` describes the options."""

    backbone: keras.Layer
    pooling: str = "own"
    features: str = "pooled"
    mirror: bool = False

    def __post_init__(self) -> None:
        one_of("pooling", self.pooling, ("own", "average", "max"))
        if one_of("features", self.features, ("pooled", "map")) == "map" and self.mirror:
            raise UserError('`mirror` averages pooled features. Drop it, or pass `features="pooled"`.')

    def maps(self, pictures: tf.Tensor, training: bool = False, seed: tf.Tensor | None = None) -> tf.Tensor:
        """float32 `[count, rows, columns, channels]`. A backbone's vectors count as maps of one place."""
        if not is_ours(type(self.backbone)):
            pictures = tf.cast(pictures, tf.float32)
        # A lone picture goes twice: on AVX2, oneDNN convolves a batch of one a hundred times slower.
        # A graph that is traced for exactly one is for another runtime.
        counts = (None, 1) if tf.executing_eagerly() else (None,)
        may_be_lone = pictures.shape[0] in counts and getattr(self.backbone, "convolutional", True)
        if is_doubled := may_be_lone and not training:
            count = tf.shape(pictures)[0]
            pictures = tf.concat([pictures, pictures[: tf.cast(count == 1, tf.int32)]], axis=0)
        maps = call_with(self.backbone, pictures, training=training, seed=seed)
        if not (tf.is_tensor(maps) and 2 <= len(maps.shape) <= 4):
            raise UserError(
                "A backbone must return one tensor, of maps or of vectors. Choose one of its outputs."
            )
        while len(maps.shape) < 4:
            maps = maps[:, None]
        return tf.cast(maps[:count] if is_doubled else maps, tf.float32)

    def pool(self, maps: tf.Tensor) -> tf.Tensor:
        """Maps to `[count, channels]`."""
        if self.pooling == "own" and hasattr(type(self.backbone), "pool"):
            return self.backbone.pool(maps)
        return (tf.reduce_max if self.pooling == "max" else tf.reduce_mean)(maps, axis=[1, 2])

    def vectors_of(self, maps: tf.Tensor) -> tf.Tensor:
        """Maps to `[count, dim]`."""
        return flattened(maps) if self.features == "map" else self.pool(maps)

    def vectors(
        self, pictures: tf.Tensor, training: bool = False, seed: tf.Tensor | None = None
    ) -> tf.Tensor:
        """Pictures to `[count, dim]`."""
        vectors = self.vectors_of(self.maps(pictures, training, seed))
        if training or not self.mirror:
            return vectors
        return (vectors + self.pool(self.maps(tf.reverse(pictures, [2])))) / 2


def flattened(items: tf.Tensor) -> tf.Tensor:
    return tf.reshape(items, [-1, items.shape[1:].num_elements()])
