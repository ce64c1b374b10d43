"""Where a classifier's backbones come from, and how it frames pictures. Only a user's needs TensorFlow."""

import math
import os
import statistics
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

from fewshot_tf.backbones import BACKBONES, PRETRAINED
from fewshot_tf.backbones.precision import has_gpu
from fewshot_tf.backbones.pretrained.architecture import Architecture, reads_text
from fewshot_tf.backbones.pretrained.hub import (
    HUB_ID,
    Checkpoint,
    find_checkpoint,
    folder_checkpoint,
    holds_weights,
)
from fewshot_tf.classifier.data.pictures import PictureInput
from fewshot_tf.config.settings import checked_setting
from fewshot_tf.methods.own_code import names_function
from fewshot_tf.runs.folder import Run
from pipelines.errors import UserError, one_of, unknown_name
from pipelines.framing import UNMEASURED, Framing, Tones, tiled_framing
from pipelines.pictures import measure_tones, picture_size

DEFAULT_TOWERS = ("siglip2-base", "dinov2-small")
DEFAULT_BACKBONE = ",".join(DEFAULT_TOWERS)
QUICK_BACKBONE = "dinov2-small"
PRECISIONS = ("auto", "int8", "float32")
# Alone, the quick one reads photos that have the pixels for it in more detail.
DETAILED_SIZE = 336
SIZE_SAMPLE = 101
LEAST_SIZE = 32
USUAL_SIZE = 224
MOST_TILES = 16
MOST_ACROSS = 4
# Pictures that are this many times as long as wide are read in a row of tiles.
LONG = 2.0
# Each takes about 1.5 kB, in memory and in the saved classifier.
MOST_PATCHES_OF_EXAMPLES = 256_000
# The layers that describe a patch, as shares of the depth. The first sees textures, and the last things.
PATCH_DEPTHS = (0.5, 0.75, 1.0)
Place = str | os.PathLike[str]


class Tower(NamedTuple):
    """One backbone: pretrained, a run's, or a user's own Keras model."""

    name: str
    size: int
    checkpoint: Checkpoint | None = None
    run: Path | None = None
    layer: Any = None


class BackboneSource(NamedTuple):
    towers: tuple[Tower, ...]
    grid: tuple[int, int] = (1, 1)
    """The rows and columns of tiles."""
    crop: float | None = None
    """None reads the whole picture."""
    precision: str = "float32"
    """Or "int8"."""
    patches: bool = False
    typical_size: tuple[float, float] = (0, 0)
    """The pictures' rows and columns."""
    tones: Tones = UNMEASURED
    is_size_given: bool = False
    patch_layers: tuple[int, ...] = ()
    """As for `LayerStatistics`."""

    @property
    def name(self) -> str:
        return ",".join(tower.name for tower in self.towers)

    @property
    def lone_run(self) -> Path | None:
        """A run by itself keeps its own framing and its attention block."""
        return self.towers[0].run if len(self.towers) == 1 else None

    @property
    def suits_runtime(self) -> bool:
        """Whether all its backbones are pretrained transformers, which ONNX Runtime can run."""
        return all(tower.checkpoint and tower.checkpoint.config for tower in self.towers)

    @property
    def framing(self) -> Framing:
        if self.lone_run:
            # A run that was trained on deep pictures knows them only in the range that it had then.
            framing = Run(self.lone_run).config.framing
            return framing if framing.tones.value_range else framing.with_tones(self.tones)
        return tiled_framing(max(tower.size for tower in self.towers), self.grid, self.crop, self.tones)

    @property
    def text_checkpoint(self) -> Checkpoint | None:
        """That of the first backbone that reads text."""
        checkpoints = [tower.checkpoint for tower in self.towers if tower.checkpoint]
        return next((checkpoint for checkpoint in checkpoints if reads_text(checkpoint.config)), None)

    def for_names(self) -> "BackboneSource":
        """Without the backbones that only examples could use."""
        reading = [
            tower for tower in self.towers if tower.checkpoint and tower.checkpoint is self.text_checkpoint
        ]
        return self._replace(towers=tuple(reading) or self.towers)

    def without(self, name: str) -> "BackboneSource":
        return self._replace(towers=tuple(tower for tower in self.towers if tower.name != name))

    @property
    def patch_tower(self) -> Tower | None:
        """The narrowest transformer, whose patches `LayerStatistics` gives."""
        transformers = [tower for tower in self.towers if tower.checkpoint and tower.checkpoint.config]
        return min(transformers, key=lambda tower: _architecture(tower).width, default=None)

    def for_inspection(self, examples: int, try_tiles: bool) -> "BackboneSource":
        """With patches, in as much detail as the pictures have and as so many examples can be kept in."""
        tower = self.patch_tower
        tiled = (try_tiles and self.finer()) or self
        if tower is None:
            return tiled
        choices = [tiled, self]
        usual_size = _architecture(tower).usual_size
        tile_side = max(side / count for side, count in zip(self.typical_size, self.grid, strict=True))
        # DINOv2 was trained at several sizes, so it reads a larger picture well.
        if _architecture(tower).family == "dinov2" and not self.is_size_given and tile_side > usual_size:
            choices = [self._with_size(tower, round(usual_size * zoom)) for zoom in (2, 1.5, 1)]
            if try_tiles and min(self.typical_size) >= 6 * usual_size:
                choices.insert(0, choices[0].with_tiles(2))
        depth = _architecture(tower).depth
        layers = tuple(sorted({math.ceil(depth * share) for share in PATCH_DEPTHS}))
        for choice in choices:
            if examples * choice._patches_a_picture() <= MOST_PATCHES_OF_EXAMPLES:
                return choice._replace(patches=True, patch_layers=layers)
        return tiled

    def _with_size(self, resized: Tower, size: int) -> "BackboneSource":
        towers = [tower._replace(size=size) if tower is resized else tower for tower in self.towers]
        return self._replace(towers=tuple(towers))

    def _patches_a_picture(self) -> int:
        assert self.patch_tower
        side = self.patch_tower.size // _architecture(self.patch_tower).patch
        return side**2 * self.grid[0] * self.grid[1]

    def with_tiles(self, across: int) -> "BackboneSource":
        """With so many tiles along the short side, and as many along the other as keeps them near square."""
        rows, columns = self.typical_size
        length = 1.0 if self.crop is not None or not rows else max(rows, columns) / min(rows, columns)
        along = min(round(across * length), MOST_TILES // across) if across > 1 or length >= LONG else 1
        return self._replace(grid=(along, across) if rows > columns else (across, along))

    def finer(self) -> "BackboneSource | None":
        """With more tiles, if the pictures have the pixels for them."""
        spare = min(self.typical_size) / max(tower.size for tower in self.towers)
        return None if self.lone_run or spare < 2 else self.with_tiles(2 if spare < 6 else 3)


def choose_source(
    backbone: Place = DEFAULT_BACKBONE,
    init: Place | None = None,
    size: int | None = None,
    crop: float | None = None,
    pictures: Sequence[PictureInput] = (),
    tiles: int | None = None,
    precision: str = "auto",
) -> BackboneSource:
    """From pretrained backbones' names, hub ids, folders of weights, run folders, or `module:function`s.

    The examples' `pictures` settle the tiles, and the range of values if they have over 8 bits.
    """
    one_of("precision", precision, PRECISIONS)
    if tiles is not None and not (isinstance(tiles, int) and 1 <= tiles <= MOST_ACROSS):
        raise UserError(f"`tiles` must be a whole number from 1 to {MOST_ACROSS}, not {tiles!r}.")
    size = size and checked_setting("size", size)
    crop = None if crop is None else checked_setting("crop", crop)
    towers = _towers(os.fspath(backbone), Path(init).expanduser() if init else None, size)
    source = BackboneSource(towers, crop=crop, typical_size=_typical_size(pictures), is_size_given=bool(size))
    source = source._replace(precision=_resolved(precision, source))
    source = source._replace(tones=measure_tones(picture.content for picture in pictures))
    if source.lone_run and (size, crop, tiles) != (None, None, None):
        raise UserError(
            f"{source.lone_run} frames pictures as it was trained to. Drop `size`, `crop` and `tiles`."
        )
    if source.name == QUICK_BACKBONE and not size and min(source.typical_size) >= DETAILED_SIZE:
        source = source._replace(towers=(towers[0]._replace(size=DETAILED_SIZE),))
    return source if source.lone_run else source.with_tiles(tiles or 1)


def _resolved(precision: str, source: BackboneSource) -> str:
    if precision == "auto":
        return "int8" if source.suits_runtime and not has_gpu() else "float32"
    if precision == "int8" and not source.suits_runtime:
        raise UserError(
            f"int8 is for pretrained DINOv2, SigLIP and ViT backbones, and {source.name} is or has another "
            "kind. Drop `precision`."
        )
    return precision


def _architecture(tower: Tower) -> Architecture:
    assert tower.checkpoint
    return tower.checkpoint.architecture


def _towers(given: str, init: Path | None, size: int | None) -> tuple[Tower, ...]:
    if given == DEFAULT_BACKBONE and init and not (init / DEFAULT_TOWERS[0]).is_dir():
        return (_pretrained(folder_checkpoint(init), size),)
    if given == DEFAULT_BACKBONE:
        names = list(DEFAULT_TOWERS)
    elif os.path.exists(os.path.expanduser(given)):
        names = [given]  # a folder's name may hold a comma
    else:
        names = list(dict.fromkeys(name.strip() for name in given.split(",") if name.strip())) or [given]
    # With several, `init` holds a folder for each.
    places = [init / Path(name).name if init and len(names) > 1 else init for name in names]
    return tuple(_tower(name, place, size) for name, place in zip(names, places, strict=True))


def _tower(name: str, init: Path | None, size: int | None) -> Tower:
    path = Path(name).expanduser()
    if name.lower() in PRETRAINED:
        return _pretrained(find_checkpoint(name.lower(), init), size)
    if not (name and (path.exists() or names_function(name))):
        if HUB_ID.fullmatch(name) and not path.parent.exists():  # or it is a slip in a folder's name
            return _pretrained(find_checkpoint(name, init), size)
        raise _not_a_backbone(name)
    if init:
        raise UserError(f"{path} brings its own weights. Drop `init`.")
    if not path.exists():
        return _own_tower(name, size)
    if path.suffix == ".safetensors" or holds_weights(path):
        return _pretrained(folder_checkpoint(path), size)
    config = Run(path).config
    if config.leaking:
        raise UserError(
            f"{path} was trained on queries in class order, so it learnt positions and not pictures. "
            "Train it again without `query_order=class`."
        )
    return Tower(config.backbone, config.size, run=path)


def _pretrained(checkpoint: Checkpoint, size: int | None) -> Tower:
    least = max(LEAST_SIZE, checkpoint.architecture.patch if checkpoint.config else 0)
    if size is not None and size < least:
        raise UserError(f"`size` must be at least {least} for {checkpoint.name}, not {size}.")
    usual = checkpoint.architecture.usual_size if checkpoint.config else USUAL_SIZE
    return Tower(checkpoint.name, size or usual, checkpoint)


def _own_tower(name: str, size: int | None) -> Tower:
    from fewshot_tf.methods.assembly import own_backbone

    layer = own_backbone(name)
    input_shape = getattr(layer, "input_shape", None)
    own_size = input_shape[1] if input_shape else None
    if size and own_size and size != own_size:
        raise UserError(f"{name} takes pictures of {own_size} pixels. Drop `size`.")
    return Tower(name, size or own_size or USUAL_SIZE, layer=layer)


def _not_a_backbone(name: str) -> UserError:
    if name.lower() in BACKBONES:
        return UserError(
            f"{name} has no weights until it is trained. Give `backbone` the run folder of a `train` "
            f"command, or one of: {', '.join(PRETRAINED)}."
        )
    return UserError(f"{unknown_name('backbone', name, PRETRAINED)} There is no such run folder either.")


def _typical_size(pictures: Sequence[PictureInput]) -> tuple[float, float]:
    """The median short side, in the median shape."""
    sample = pictures[:: len(pictures) // SIZE_SAMPLE + 1]
    sizes = [picture_size(picture.content) for picture in sample]
    sizes = [size for size in sizes if min(size)]
    if not sizes:
        return 0, 0
    side = statistics.median(map(min, sizes))
    shape = math.exp(statistics.median_low(math.log(columns / rows) for columns, rows in sizes))
    return side * max(1, round(1 / shape, 6)), side * max(1, round(shape, 6))
