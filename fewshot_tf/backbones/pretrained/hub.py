"""Finding a pretrained backbone's files: on the model hub, or in a user's folder."""

import json
import re
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from safetensors import SafetensorError, safe_open

from fewshot_tf.backbones.pretrained.architecture import Architecture, vision_architecture
from fewshot_tf.backbones.pretrained.download import (
    SHARD_INDEX_FILE,
    WEIGHTS_FILE,
    hub_file,
    hub_weights,
    is_cached,
    not_one_weights_file,
    optional_hub_file,
)
from fewshot_tf.backbones.registry import PRETRAINED
from pipelines.errors import UserError

CONFIG_FILE, TOKENIZER_FILE, PREPROCESSOR_FILE = "config.json", "tokenizer.json", "preprocessor_config.json"
PICKLED_FILE = "pytorch_model.bin"
HUB_ID = re.compile(r"(?P<repository>\w[\w.-]*/\w[\w.-]*)(@(?P<revision>[\w.-]+))?")


class Checkpoint(NamedTuple):
    """A pretrained model's files. Nothing is downloaded until it is asked for."""

    name: str
    """A listed backbone's name, a hub id, or a folder's name."""
    config: dict[str, Any]
    """Empty for ResNet-18."""
    local_weights: Path | None = None

    @property
    def architecture(self) -> Architecture:
        return vision_architecture(self.config)

    def weights(self) -> Path:
        return self.local_weights or hub_weights(self.name)

    def has_text_files(self, may_download: bool) -> bool:
        if self.local_weights:
            return self.local_weights.is_file() and self.local_weights.with_name(TOKENIZER_FILE).is_file()
        return may_download or all(is_cached(self.name, file) for file in (WEIGHTS_FILE, TOKENIZER_FILE))

    def tokenizer(self) -> Path:
        if not self.local_weights:
            return hub_file(self.name, TOKENIZER_FILE)
        file = self.local_weights.with_name(TOKENIZER_FILE)
        if not file.is_file():
            raise UserError(f"There is no {file}, so names cannot be read. Save the model's own there.")
        return file


def find_checkpoint(name: str, place: Path | None = None) -> Checkpoint:
    """A listed backbone or a hub id. With a `place`, its files are there and not on the hub."""
    short_names = {published.repository: short for short, published in PRETRAINED.items()}
    name = short_names.get(name, name)
    if name in PRETRAINED and place:
        return _in_folder(name, PRETRAINED[name].config, folder_weights(place))
    if name in PRETRAINED:
        return Checkpoint(name, PRETRAINED[name].config)
    if place:
        return folder_checkpoint(place)._replace(name=name)
    config = _read_config(hub_file(name, CONFIG_FILE), name)
    return Checkpoint(name, _with_pixel_scaling(config, optional_hub_file(name, PREPROCESSOR_FILE)))


def folder_checkpoint(place: Path) -> Checkpoint:
    """The model in a folder, or whose weights file is named."""
    weights = folder_weights(place)
    listed = _listed_name(weights)
    config_file = weights.with_name(CONFIG_FILE)
    if listed == "resnet18" or (listed and not config_file.is_file()):
        return _in_folder(listed, PRETRAINED[listed].config, weights)
    if not config_file.is_file():
        raise UserError(f"{weights} holds none of {', '.join(PRETRAINED)}. Save its {CONFIG_FILE} beside it.")
    config = _read_config(config_file, str(config_file))
    if listed and vision_architecture(config) == vision_architecture(PRETRAINED[listed].config):
        return _in_folder(listed, config, weights)
    return _in_folder(weights.absolute().parent.name, config, weights)


def folder_weights(place: Path) -> Path:
    """The weights that a user names, as their file or as its folder."""
    file = place / WEIGHTS_FILE if place.is_dir() else place
    if file.is_file():
        return file
    if holds_weights(place):
        raise not_one_weights_file(str(place), is_sharded=(place / SHARD_INDEX_FILE).is_file())
    raise UserError(f"There is no {file}. After `init`, name the folder that holds {WEIGHTS_FILE}.")


def holds_weights(folder: Path) -> bool:
    """Whether it is a pretrained model's folder, even if its weights have a form that cannot be read."""
    return any((folder / file).is_file() for file in (WEIGHTS_FILE, SHARD_INDEX_FILE, PICKLED_FILE))


def _in_folder(name: str, config: dict[str, Any], weights: Path) -> Checkpoint:
    preprocessor = weights.with_name(PREPROCESSOR_FILE)
    if config and preprocessor.is_file():
        config = _with_pixel_scaling(config, preprocessor)
    return Checkpoint(name, config, weights)


def _listed_name(file: Path) -> str | None:
    """The listed backbone whose weights these are, to judge by their shapes."""
    try:
        with safe_open(file, "numpy") as weights:
            shapes = [(name, weights.get_slice(name).get_shape()) for name in list(weights.keys())]
    except (OSError, SafetensorError) as error:
        raise UserError(f"{file} cannot be read as safetensors ({error}). Download it again.") from error
    return next((name for name, published in PRETRAINED.items() if published.telltale in shapes), None)


def _read_config(file: Path, shown: str) -> dict[str, Any]:
    try:
        config = json.loads(file.read_bytes())
        vision_architecture(config)
    except (UserError, OSError, ValueError, TypeError, AttributeError) as error:
        raise UserError(
            f"{shown} cannot be a backbone: {error}. Name a DINOv2, SigLIP or ViT model, as published."
        ) from error
    return config


def _with_pixel_scaling(config: dict[str, Any], preprocessor: Path | None) -> dict[str, Any]:
    """The config, with the `image_mean` and `image_std` that the preprocessor gives pixels from 0 to 1."""
    if preprocessor is None:
        return config
    try:
        settings = json.loads(preprocessor.read_bytes())
        scaling = {"image_mean": 0.0, "image_std": 1.0}
        if settings.get("do_normalize", True):
            scaling = {key: settings[key] for key in scaling}
        factor = settings.get("rescale_factor", 1 / 255) if settings.get("do_rescale", True) else 1
        white = 255 * factor
        return config | {key: (np.broadcast_to(value, 3) / white).tolist() for key, value in scaling.items()}
    except (OSError, ValueError, TypeError, LookupError, AttributeError) as error:
        raise UserError(
            f"{preprocessor} gives no image_mean and image_std ({error}). Download it again."
        ) from error
