"""Where a classifier's backbone comes from, and how it frames pictures. Only a user's needs TensorFlow."""

import os
import statistics
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

from fewshot_tf.backbones import BACKBONES
from fewshot_tf.backbones.pretrained.hub import WEIGHTS_FILE, folder_checkpoint, folder_weights
from fewshot_tf.classifier.inputs import Named, short_side
from fewshot_tf.heads import HEADS
from fewshot_tf.methods.own_code import names_function
from fewshot_tf.methods.spec import MethodSpec
from fewshot_tf.runs.folder import Run
from pipelines.errors import UserError, unknown_name
from pipelines.framing import Framing

DEFAULT_BACKBONE = "dinov2-small"
PRETRAINED = {name: entry.framing for name, entry in BACKBONES.items() if entry.framing}
# Photos that have the pixels for it are read in more detail, and without their outermost margin.
DETAILED = {"dinov2-small": Framing(336, 0.875)}
SIZE_SAMPLE, LEAST_SIZE, USUAL_SIZE = 101, 32, 224
EPISODE_HEAD = "simpleshot"


class BackboneSource(NamedTuple):
    spec: MethodSpec
    run: Path | None = None
    weights: Path | None = None
    """A pretrained backbone's file; without it or a run, the weights come from the model hub."""
    layer: Any = None
    """A user's own Keras model."""


def choose_source(
    backbone: str | os.PathLike[str] = DEFAULT_BACKBONE,
    init: str | os.PathLike[str] | None = None,
    size: int | None = None,
    crop: float | None = None,
    pictures: Sequence[Named] = (),
) -> BackboneSource:
    """From a pretrained backbone's name, a folder of its weights, a run folder, or `module:function`."""
    name, path = os.fspath(backbone).lower(), Path(backbone).expanduser()
    if name in PRETRAINED:
        weights = folder_weights(Path(init).expanduser()) if init else None
    elif not (path.exists() or names_function(name)):
        raise _not_a_backbone(os.fspath(backbone))
    elif init:
        raise UserError(f"{path} brings its own weights. Drop `init`.")
    elif not path.exists():
        return _own_source(os.fspath(backbone), size, crop)
    elif path.suffix == ".safetensors" or (path / WEIGHTS_FILE).exists():
        name, _, weights = folder_checkpoint(path)
    else:
        return _run_source(Run(path), size, crop)
    framing = PRETRAINED[name]
    if name in DETAILED and _typical_side(pictures) >= DETAILED[name].size:
        framing = DETAILED[name]
    if size is not None and size < LEAST_SIZE:
        raise UserError(f"`size` must be at least {LEAST_SIZE} for {name}, not {size}.")
    return BackboneSource(
        _spec(name, size or framing.size, framing.crop if crop is None else crop), weights=weights
    )


def _spec(backbone: str, size: int, crop: float) -> MethodSpec:
    temperature = HEADS[EPISODE_HEAD].temperature or 1.0
    return MethodSpec(backbone=backbone, size=size, crop=crop, head=EPISODE_HEAD, temperature=temperature)


def _own_source(name: str, size: int | None, crop: float | None) -> BackboneSource:
    from fewshot_tf.methods.assembly import own_backbone

    layer = own_backbone(name)
    own_size = (getattr(layer, "input_shape", None) or (None, None))[1]
    if size and own_size and size != own_size:
        raise UserError(f"{name} takes pictures of {own_size} pixels. Drop `size`.")
    return BackboneSource(
        _spec(name, size or own_size or USUAL_SIZE, 1.0 if crop is None else crop), layer=layer
    )


def _run_source(run: Run, size: int | None, crop: float | None) -> BackboneSource:
    if run.config.leaking:
        raise UserError(
            f"{run.path} was trained on queries in class order, so it learnt positions and not pictures. "
            "Train it again without `query_order=class`."
        )
    if size is not None or crop is not None:
        raise UserError(f"{run.path} frames pictures as it was trained to. Drop `size` and `crop`.")
    return BackboneSource(run.config.model_options(), run=run.path)


def _not_a_backbone(name: str) -> UserError:
    if name.lower() in BACKBONES:
        return UserError(
            f"{name} has no weights until it is trained. Give `backbone` the run folder of a `train` "
            f"command, or one of: {', '.join(PRETRAINED)}."
        )
    return UserError(f"{unknown_name('backbone', name, PRETRAINED)} There is no such run folder either.")


def _typical_side(pictures: Sequence[Named]) -> float:
    sample = pictures[:: len(pictures) // SIZE_SAMPLE + 1]
    return statistics.median(map(short_side, sample)) if sample else 0
