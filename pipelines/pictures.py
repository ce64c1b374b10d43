"""Picture files, read as a person sees them."""

from pathlib import Path

import numpy as np
from PIL import Image, ImageOps

from pipelines.errors import UserError
from pipelines.framing import Framing


def as_seen(picture: Image.Image) -> Image.Image:
    """Upright and in RGB."""
    return ImageOps.exif_transpose(picture).convert("RGB")


def read_picture(path: str | Path, framing: Framing) -> np.ndarray:
    """A file as uint8 `[size, size, 3]`."""
    try:
        with Image.open(path) as picture:
            return framing.apply(as_seen(picture))
    except OSError as error:
        raise UserError(f"{path} cannot be read as a picture ({error}). Replace or remove it.") from error
