"""From pictures to features, through any Keras backbone."""

from dataclasses import dataclass

import keras
import numpy as np
import tensorflow as tf

from fewshot_tf.layers.geometry import places
from fewshot_tf.layers.part import call_with, takes
from fewshot_tf.layers.saveable import is_ours
from fewshot_tf.methods.options import FEATURES, MOST_ZOOMS, POOLINGS
from pipelines.errors import UserError, one_of

ZOOM, MOST_BILINEAR_CHANNELS = 0.81, 128


@dataclass(frozen=True)
class Embedding:
    """A backbone, and how its maps become vectors. `FewShotModel` describes the options."""

    backbone: keras.Layer
    pooling: str = "own"
    features: str = "pooled"
    mirror: bool = False
    zooms: int = 0

    def __post_init__(self) -> None:
        one_of("pooling", self.pooling, POOLINGS)
        one_of("features", self.features, FEATURES)
        if self.is_fine and not takes(self.backbone, "fine"):
            raise UserError("`pooling=bilinear-fine` is for Conv4. Pass `pooling=bilinear`.")
        if self.zooms not in range(MOST_ZOOMS + 1):
            raise UserError(f"`zooms` takes a whole number from 0 to {MOST_ZOOMS}, not {self.zooms!r}.")
        for name in ("mirror", "zooms"):
            if getattr(self, name) and self.features == "map":
                raise UserError(f'`{name}` averages pooled features. Drop it, or pass `features="pooled"`.')

    @property
    def is_fine(self) -> bool:
        return self.pooling == "bilinear-fine"

    def maps(self, pictures: tf.Tensor, training: bool = False, seed: tf.Tensor | None = None) -> tf.Tensor:
        """float32 `[count, rows, columns, channels]`. A backbone's vectors count as maps of one place."""
        if not is_ours(type(self.backbone)):
            pictures = tf.cast(pictures, tf.float32)
        # A lone picture goes twice: on AVX2, oneDNN convolves a batch of one a hundred times slower.
        # A graph that is traced for exactly one is for another runtime.
        counts = (None, 1) if tf.executing_eagerly() else (None,)
        may_be_lone = pictures.shape[0] in counts and getattr(self.backbone, "convolutional", True)
        is_doubled = may_be_lone and not training
        if is_doubled:
            count = tf.shape(pictures)[0]
            pictures = tf.concat([pictures, pictures[: tf.cast(count == 1, tf.int32)]], axis=0)
        fine = {"fine": True} if self.is_fine else {}
        maps = call_with(self.backbone, pictures, training=training, seed=seed, **fine)
        if not (tf.is_tensor(maps) and 2 <= len(maps.shape) <= 4):
            raise UserError(
                "A backbone must return one tensor, of maps or of vectors. Choose one of its outputs."
            )
        while len(maps.shape) < 4:
            maps = maps[:, None]
        return tf.cast(maps[:count] if is_doubled else maps, tf.float32)

    def pool(self, maps: tf.Tensor) -> tf.Tensor:
        """Maps to vectors."""
        if self.pooling == "bilinear":
            return _bilinear(maps)
        if self.is_fine:
            widths = [block.filters for block in self.backbone.blocks[-2:]]
            parts = map(_bilinear, tf.split(maps, widths, axis=-1))
            return tf.concat([tf.math.l2_normalize(part, axis=-1) for part in parts], axis=-1)
        if self.pooling == "rms":
            mean_squares = tf.reduce_mean(tf.square(maps), axis=[1, 2])
            return tf.sqrt(mean_squares + 1e-6)  # at zero the root has no gradient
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
        if training or not (self.mirror or self.zooms):
            return vectors
        views = [tf.reverse(pictures, [2])] if self.mirror else []
        for step in range(1, self.zooms + 1):
            # Mirroring every other zoom is nearly as good as taking both forms of each.
            source = views[0] if self.mirror and step % 2 == 0 else pictures
            views.append(_zoomed(source, ZOOM**step))
        return tf.add_n([vectors, *(self.pool(self.maps(view)) for view in views)]) / (1 + len(views))


def _zoomed(pictures: tf.Tensor, share: float) -> tf.Tensor:
    _, rows, columns, _ = pictures.shape
    top, left = (round(side * (1 - share) / 2) for side in (rows, columns))
    return tf.image.resize(pictures[:, top : rows - top, left : columns - left], [rows, columns])


def _bilinear(maps: tf.Tensor) -> tf.Tensor:
    """The signed root of each two channels' mean product (Lin et al., 2015)."""
    maps = places(maps)
    _, count, channels = maps.shape
    if channels > MOST_BILINEAR_CHANNELS:
        raise UserError(
            f"`pooling=bilinear` takes up to {MOST_BILINEAR_CHANNELS} channels, and this backbone has "
            f"{channels}. Pass `pooling=average`."
        )
    products = flattened(tf.matmul(maps, maps, transpose_a=True)) / count
    products = tf.gather(products, np.flatnonzero(np.tri(channels)), axis=1)
    return products * tf.math.rsqrt(tf.abs(products) + 1e-4)  # at zero the root has no gradient


def flattened(items: tf.Tensor) -> tf.Tensor:
    return tf.reshape(items, [-1, items.shape[1:].num_elements()])
