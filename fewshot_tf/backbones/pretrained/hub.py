"""Finding a pretrained backbone's weights: in the hub's cache, on the hub, or in a user's folder."""

from pathlib import Path

from pipelines.errors import UserError
from pipelines.progress import log

WEIGHTS_FILE = "model.safetensors"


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
            f"{WEIGHTS_FILE} into a folder; copy that here and pass --init FOLDER."
        ) from error


def folder_weights(place: Path) -> Path:
    """The weights that a user names, as their file or as its folder."""
    file = place / WEIGHTS_FILE if place.is_dir() else place
    if not file.is_file():
        raise UserError(f"There is no {file}. After --init, name the folder that holds {WEIGHTS_FILE}.")
    return file
