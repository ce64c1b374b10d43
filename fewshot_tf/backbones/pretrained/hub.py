"""Finding a pretrained backbone's files: in the hub's cache, on the hub, or in a user's folder."""

import json
import re
from pathlib import Path
from typing import Any, NamedTuple

from safetensors import SafetensorError, safe_open

from fewshot_tf.backbones.pretrained.architecture import Architecture, vision_architecture
from fewshot_tf.backbones.pretrained.presets import PRESETS
from pipelines.errors import UserError
from pipelines.progress import log

WEIGHTS_FILE, CONFIG_FILE, TOKENIZER_FILE = "model.safetensors", "config.json", "tokenizer.json"
PREPROCESSOR_FILE = "preprocessor_config.json"
HUB_ID = re.compile(r"(?P<repository>\w[\w.-]*/\w[\w.-]*)(@(?P<revision>[\w.-]+))?")
# A tensor and its shape, by which weights that come without a config are known.
TELLTALE_TENSORS = {
    "dinov2-small": ("embeddings.position_embeddings", [1, 1370, 384]),
    "dinov2-base": ("embeddings.position_embeddings", [1, 1370, 768]),
    "siglip2-base": ("text_model.embeddings.token_embedding.weight", [256000, 768]),
    "siglip2-large": ("text_model.embeddings.token_embedding.weight", [256000, 1024]),
    "resnet18": ("layer4.1.conv2.weight", [512, 512, 3, 3]),
}


class Checkpoint(NamedTuple):
    """A pretrained model's files. Nothing is downloaded until it is asked for."""

    name: str
    """A preset's name, a hub id, or a folder's name."""
    config: dict[str, Any]
    """Empty for ResNet-18."""
    local_weights: Path | None = None

    @property
    def architecture(self) -> Architecture:
        return vision_architecture(self.config)

    def weights(self) -> Path:
        return self.local_weights or hub_file(self.name, WEIGHTS_FILE)

    def has_text_files(self, may_download: bool) -> bool:
        if self.local_weights:
            return self.local_weights.is_file() and self.local_weights.with_name(TOKENIZER_FILE).is_file()
        return may_download or all(_cached(self.name, file) for file in (WEIGHTS_FILE, TOKENIZER_FILE))

    def tokenizer(self) -> Path:
        if not self.local_weights:
            return hub_file(self.name, TOKENIZER_FILE)
        if not (file := self.local_weights.with_name(TOKENIZER_FILE)).is_file():
            raise UserError(f"There is no {file}, so names cannot be read. Save the model's own there.")
        return file


def find_checkpoint(name: str, place: Path | None = None) -> Checkpoint:
    """A preset or a hub id. With a `place`, its files are there and not on the hub."""
    name = next((short for short, preset in PRESETS.items() if preset.repository == name), name)
    if name in PRESETS:
        return Checkpoint(name, PRESETS[name].config, place and folder_weights(place))
    if place:
        return folder_checkpoint(place)._replace(name=name)
    config = _read_config(hub_file(name, CONFIG_FILE), name)
    if config["model_type"] == "vit":  # the one family whose members scale pixels in different ways
        config |= _pixel_scaling(hub_file(name, PREPROCESSOR_FILE))
    return Checkpoint(name, config)


def folder_checkpoint(place: Path) -> Checkpoint:
    """The model in a folder, or whose weights file is named."""
    weights = folder_weights(place)
    preset, config_file = _preset_of(weights), weights.with_name(CONFIG_FILE)
    if preset == "resnet18" or (preset and not config_file.is_file()):
        return Checkpoint(preset, PRESETS[preset].config, weights)
    if not config_file.is_file():
        raise UserError(f"{weights} holds none of {', '.join(PRESETS)}. Save its {CONFIG_FILE} beside it.")
    config = _read_config(config_file, str(config_file))
    if (preprocessor := weights.with_name(PREPROCESSOR_FILE)).is_file():
        config |= _pixel_scaling(preprocessor)
    is_preset = preset and vision_architecture(config) == vision_architecture(PRESETS[preset].config)
    return Checkpoint(preset if preset and is_preset else weights.absolute().parent.name, config, weights)


def hub_file(name: str, file: str) -> Path:
    """A file of a preset, or of `owner/model[@revision]`. Once it is cached, the network is never asked."""
    import huggingface_hub

    if cached := _cached(name, file):
        return cached
    preset, (repository, revision) = PRESETS.get(name), _place(name)
    size = f" ({preset.megabytes:,} MB)" if preset and file == WEIGHTS_FILE else ""
    log.info("Downloading %s of %s%s from huggingface.co; this happens once.", file, repository, size)
    try:
        return Path(huggingface_hub.hf_hub_download(repo_id=repository, filename=file, revision=revision))
    except Exception as error:  # the client raises its own, its HTTP library's and the system's errors
        raise UserError(
            f"{file} of {repository} is not cached, and the download failed ({type(error).__name__}). "
            f"Check the name; or, on a machine with a network, save https://huggingface.co/{repository}/"
            f"resolve/{revision}/{file} into a folder, copy that here and pass `init=FOLDER`."
        ) from error


def folder_weights(place: Path) -> Path:
    """The weights that a user names, as their file or as its folder."""
    file = place / WEIGHTS_FILE if place.is_dir() else place
    if not file.is_file():
        raise UserError(f"There is no {file}. After `init`, name the folder that holds {WEIGHTS_FILE}.")
    return file


def _place(name: str) -> tuple[str, str]:
    preset = PRESETS.get(name)
    repository, _, revision = (f"{preset.repository}@{preset.revision}" if preset else name).partition("@")
    return repository, revision or "main"


def _cached(name: str, file: str) -> Path | None:
    import huggingface_hub

    repository, revision = _place(name)
    cached = huggingface_hub.try_to_load_from_cache(repo_id=repository, filename=file, revision=revision)
    return Path(cached) if isinstance(cached, str) else None


def _preset_of(file: Path) -> str | None:
    try:
        with safe_open(file, "numpy") as weights:
            shapes = {name: weights.get_slice(name).get_shape() for name in list(weights.keys())}
    except (OSError, SafetensorError) as error:
        raise UserError(f"{file} cannot be read as safetensors ({error}). Download it again.") from error
    return next((name for name, (key, shape) in TELLTALE_TENSORS.items() if shapes.get(key) == shape), None)


def _read_config(file: Path, shown: str) -> dict[str, Any]:
    try:
        vision_architecture(config := json.loads(file.read_bytes()))
    except (UserError, OSError, ValueError, TypeError, AttributeError) as error:
        raise UserError(
            f"{shown} cannot be a backbone: {error}. Name a DINOv2, SigLIP or ViT model, as published."
        ) from error
    return config


def _pixel_scaling(file: Path) -> dict[str, Any]:
    try:
        values = json.loads(file.read_bytes())
        return {key: [float(values[key][n]) for n in range(3)] for key in ("image_mean", "image_std")}
    except (OSError, ValueError, TypeError, LookupError) as error:
        raise UserError(f"{file} gives no image_mean and image_std ({error}). Download it again.") from error
