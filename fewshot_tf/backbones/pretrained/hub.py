"""Finding a pretrained backbone's weights: in the hub's cache, on the hub, or in a user's folder."""

from pathlib import Path

from safetensors import SafetensorError, safe_open

from pipelines.errors import UserError
from pipelines.progress import log

WEIGHTS_FILE = "model.safetensors"
TELLTALE_TENSORS = {"dinov2-small": "embeddings.cls_token", "resnet18": "layer4.1.conv2.weight"}


def hub_weights(repository: str) -> Path:
    """The weights of a model on the hub. Once they are cached, the network is never asked again."""
    import huggingface_hub

    if isinstance(cached := huggingface_hub.try_to_load_from_cache(repository, WEIGHTS_FILE), str):
        return Path(cached)
    log.info("Downloading %s from huggingface.co; this happens once.", repository)
    try:
        return Path(huggingface_hub.hf_hub_download(repository, WEIGHTS_FILE))
    except Exception as error:  # the client raises its own, its HTTP library's and the system's errors
        raise UserError(
            f"The weights of {repository} are not cached, and the download failed ({type(error).__name__}). "
            f"On a machine with a network, save https://huggingface.co/{repository}/resolve/main/"
            f"{WEIGHTS_FILE} into a folder; copy that here and pass `init=FOLDER`."
        ) from error


def folder_weights(place: Path) -> Path:
    """The weights that a user names, as their file or as its folder."""
    file = place / WEIGHTS_FILE if place.is_dir() else place
    if not file.is_file():
        raise UserError(f"There is no {file}. After `init`, name the folder that holds {WEIGHTS_FILE}.")
    return file


def backbone_of(file: Path) -> str:
    """Which pretrained backbone a weights file is for, by the names of its tensors."""
    try:
        with safe_open(file, "numpy") as weights:
            names = set(weights.keys())
    except (OSError, SafetensorError) as error:
        raise UserError(f"{file} cannot be read as safetensors ({error}). Download it again.") from error
    for backbone, telltale in TELLTALE_TENSORS.items():
        if telltale in names:
            return backbone
    raise UserError(f"{file} holds neither facebook/dinov2-small nor timm/resnet18. Name one of those.")
