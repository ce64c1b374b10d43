"""Frozen backbones side by side, each read at many depths, over a whole picture and its tiles."""

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import keras
import numpy as np
import tensorflow as tf
from PIL import Image

from fewshot_tf.backbones.backbone import Backbone, Shape
from fewshot_tf.backbones.pretrained.vit import VisionTransformer
from fewshot_tf.layers.part import call_with
from fewshot_tf.layers.saveable import SaveableLayer
from pipelines.framing import Framing, tiled_framing


class Statistic(NamedTuple):
    name: str
    kind: str
    """Either "output", or what is taken of a layer's patches: "mean", "max" or "layout"."""
    values: tf.Tensor
    """`[count, size]`, at unit length."""
    places: tf.Tensor | None = None
    """What each patch adds to it, `[count, patches, size]`."""


class LayerStatistics(SaveableLayer):
    """Pictures `[count, rows, columns, 3]` to one row each, made of blocks at unit length.

    A vision transformer gives its output, and statistics of its patches at a quarter, a half, three quarters
    and all of its depth: early layers keep the colours and textures that the last has learnt to ignore.
    They cost no extra pass. Any other backbone gives its output.

    Args:
        towers: the backbones.
        names: one for each.
        sizes: the side of each one's input.
        grid: the rows and columns of tiles, which are read beside the whole picture if there are several.
        crop: read this share of the central square, and not the whole picture.
        patches: end the row with the narrowest transformer's patches, for judging one class.
        patch_layers: a patch is the mean of what these layers, counted from 1, say of it. By default it comes
            from the layer at three quarters of the depth alone.
        precision: what a classifier of format 2 kept here. The layer does not read it.
    """

    convolutional = False

    def __init__(
        self,
        towers: Sequence[keras.Layer],
        names: Sequence[str],
        sizes: Sequence[int],
        grid: Sequence[int] = (1, 1),
        crop: float | None = None,
        patches: bool = False,
        precision: str = "auto",
        patch_layers: Sequence[int] = (),
        **kwargs: Any,
    ) -> None:
        super().__init__(**{"autocast": False, **kwargs})
        self.towers = list(towers)
        self.names = tuple(names)
        self.sizes = tuple(sizes)
        self.grid = tuple(grid)
        self.crop = crop
        self.patches = patches
        self.precision = precision
        self.patch_layers = tuple(patch_layers)

    @property
    def framing(self) -> Framing:
        return tiled_framing(max(self.sizes), self.grid, self.crop)

    @property
    def views(self) -> int:
        """The passes through each backbone that a picture takes."""
        return 1 if self.grid == (1, 1) else 1 + self.grid[0] * self.grid[1]

    def build(self, input_shape: Shape) -> None:
        for tower, size in zip(self.towers, self.sizes, strict=True):
            if not tower.built:
                tower.build((None, size, size, 3))

    def call(self, pictures: tf.Tensor) -> tf.Tensor:
        return self.rows(pictures)

    def rows(self, pictures: tf.Tensor, precision: str = "float32") -> tf.Tensor:
        """`call`, with the transformers' products taken in that precision."""
        return tf.concat([statistic.values for statistic in self.statistics(pictures, precision)], axis=1)

    def statistics(
        self, pictures: tf.Tensor, precision: str = "float32", places: bool = False
    ) -> list[Statistic]:
        """The blocks in their order. The last is of the kind "patches" if those were asked for."""
        pictures = tf.cast(pictures, tf.float32)
        found: list[Statistic] = []
        patches_of_towers = []
        for tower, name, size in zip(self.towers, self.names, self.sizes, strict=True):
            views = self._views(pictures, size)
            if isinstance(tower, VisionTransformer):
                tower_statistics = list(_of_transformer(tower, views, precision, places, self.patch_layers))
            else:
                tower_statistics = [_of_other(tower, views)]
            for statistic in tower_statistics:
                if statistic.kind == "patches":
                    patches_of_towers.append(statistic.values)
                else:
                    found += self._over_views(statistic._replace(name=f"{name} {statistic.name}"))
        blocks = [(statistic.name, statistic.kind, statistic.values.shape[1]) for statistic in found]

        patch_width, patch_count = 0, 0
        if self.patches and patches_of_towers:
            narrowest = min(patches_of_towers, key=lambda patches: patches.shape[2])
            _, patches_a_view, patch_width = narrowest.shape
            view_size = patches_a_view * patch_width
            first_tile = view_size if self.views > 1 else 0
            columns = tf.reshape(narrowest, [-1, self.views * view_size])[:, first_tile:]
            found.append(Statistic("patches", "patches", columns))
            patch_count = columns.shape[1] // patch_width
        # Noted here, since finding it out afresh would take a pass. Keras does not track a function.
        self.layout = lambda: (blocks, patch_width, patch_count)
        return found

    def get_config(self) -> dict[str, Any]:
        config = super().get_config() | {"towers": [*map(keras.saving.serialize_keras_object, self.towers)]}
        return {name: value for name, value in config.items() if name != "patch_layers" or value}

    @classmethod
    def from_config(cls, config: dict[str, Any]) -> "LayerStatistics":
        towers: Any = [*map(keras.saving.deserialize_keras_object, config["towers"])]
        return cls(**{**config, "towers": towers})

    def _views(self, pictures: tf.Tensor, size: int) -> tf.Tensor:
        """`[count × views, size, size, 3]`: each picture whole, and then its tiles."""
        whole = resized(pictures, size, size)
        if self.views == 1:
            return whole
        rows, columns = self.grid
        bands = tf.reshape(resized(pictures, rows * size, columns * size), [-1, size, columns, size * 3])
        tiles = tf.reshape(tf.transpose(bands, [0, 2, 1, 3]), [-1, rows * columns, size, size * 3])
        views = tf.concat([tf.reshape(whole, [-1, 1, size, size * 3]), tiles], axis=1)
        return tf.reshape(views, [-1, size, size, 3])

    def _over_views(self, statistic: Statistic) -> list[Statistic]:
        """The whole picture's, and the tiles' mean or maximum, in which a defect counts wherever it is."""
        if self.views == 1:
            return [statistic]
        name, kind, values, places = statistic
        by_view = tf.reshape(values, [-1, self.views, values.shape[1]])
        found = [Statistic(name, kind, by_view[:, 0])]
        if kind in ("output", "mean"):
            mean = _unit(tf.reduce_mean(by_view[:, 1:], axis=1))
            found.append(Statistic(f"{name}, mean of tiles", kind, mean, places))
        if kind in ("output", "max"):
            most = _unit(tf.reduce_max(by_view[:, 1:], axis=1))
            found.append(Statistic(f"{name}, max of tiles", "max", most, places))
        return found


def _of_transformer(
    tower: VisionTransformer, views: tf.Tensor, precision: str, places: bool, patch_layers: Sequence[int]
) -> Iterator[Statistic]:
    shape = tower.architecture
    quarters = [max(1, round(shape.depth * share / 4)) for share in range(1, 5)]
    rows, tokens = tower.tokens(tower.inputs_of(views, precision))
    first_patch = int(shape.has_class_token)
    layers = []
    patch_layers = [number for number in patch_layers if number <= shape.depth] or [quarters[2]]
    patch_sum = None
    for number, block in enumerate(tower.blocks, 1):
        rows = block.step(rows, tokens, precision)
        if number in (1, *quarters, *patch_layers):
            unit = _unit(rows - tf.reduce_mean(rows, axis=1, keepdims=True))
            patches = tf.reshape(unit, [-1, tokens, shape.width])[:, first_patch:]
            if number in (1, *quarters):
                layers.append((number, patches))
            if number in patch_layers:
                patch_sum = patches if patch_sum is None else patch_sum + patches
    yield Statistic("patches", "patches", _unit(patch_sum))
    pooled_alone = None
    if places:
        pooled_alone = tf.reshape(_unit(tower.pooled(rows, 1)), [-1, tokens, shape.width])[:, first_patch:]
    yield Statistic("output", "output", _unit(tower.pooled(rows, tokens)), pooled_alone)
    for number, patches in layers:
        mean = tf.reduce_mean(patches, axis=1)
        yield Statistic(f"layer {number} mean", "mean", _unit(mean), patches)
        if number in quarters:
            yield Statistic(f"layer {number} max", "max", _unit(tf.reduce_max(patches, axis=1)))
        if number == quarters[2]:
            halves = _halves(round(patches.shape[1] ** 0.5))
            differences = tf.matmul(tf.transpose(patches, [0, 2, 1]), halves)
            side_by_side = tf.reshape(differences, [-1, 2 * shape.width])
            yield Statistic(f"layer {number} layout", "layout", _unit(side_by_side))


def _of_other(tower: keras.Layer, views: tf.Tensor) -> Statistic:
    count = tf.shape(views)[0]
    # On AVX2, oneDNN convolves a batch of one very slowly. A static one is for another runtime.
    may_be_lone = views.shape[0] is None or tf.executing_eagerly()
    if may_be_lone:
        views = tf.concat([views, views[: tf.cast(count == 1, tf.int32)]], axis=0)
    maps = tf.cast(call_with(tower, views, training=False), tf.float32)
    maps = maps[:count] if may_be_lone else maps
    places = tf.reshape(maps, [-1, maps.shape[1:-1].num_elements(), maps.shape[-1]])
    pooled = tower.pool(maps) if isinstance(tower, Backbone) else tf.reduce_mean(places, axis=1)
    return Statistic("output", "output", _unit(pooled), _unit(places) if places.shape[1] > 1 else None)


def resized(pictures: tf.Tensor, rows: int, columns: int) -> tf.Tensor:
    """Pillow's bicubic resizing, as matrix products, which every runtime has."""
    if pictures.shape[1:3] == (rows, columns):
        return pictures
    for size in (rows, columns):  # each turn resizes the first axis, and makes it the second
        _, length, other, _ = pictures.shape
        lines = tf.reshape(tf.transpose(pictures, [0, 2, 3, 1]), [-1, length])
        if length != size:
            identity = Image.fromarray(np.eye(length, dtype=np.float32))
            lines @= np.array(identity.resize((size, length), Image.Resampling.BICUBIC))
        pictures = tf.transpose(tf.reshape(lines, [-1, other, 3, size]), [0, 1, 3, 2])
    return pictures


def _halves(grid: int) -> np.ndarray:
    """`[patches, 2]`, which takes the top from the bottom and the left from the right."""
    signs = np.sign(np.arange(grid) - (grid - 1) / 2)
    return np.asarray(np.stack([signs.repeat(grid), np.tile(signs, grid)], axis=1) / grid**2, np.float32)


def _unit(rows: tf.Tensor) -> tf.Tensor:
    return rows * tf.math.rsqrt(tf.reduce_sum(tf.square(rows), axis=-1, keepdims=True) + 1e-12)
