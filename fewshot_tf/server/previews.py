"""Small pictures for the page. A browser cannot draw HEIC or TIFF, and draws a deep picture nearly black."""

import base64
import io

import numpy as np
from PIL import Image

from fewshot_tf.server.loaded_version import LoadedVersion, Tensors
from pipelines.framing import Shrinking
from pipelines.pictures import read_picture

SIDE = 320


def previews(version: LoadedVersion, file: bytes) -> Tensors:
    """Further outputs for one readable picture: its `preview`, as a `data:` address."""
    picture = Image.fromarray(read_picture(file, Shrinking(SIDE, tones=version.tones)))
    return {"preview": np.array([_data_address(picture)])}


def _data_address(picture: Image.Image) -> str:
    jpeg = io.BytesIO()
    picture.save(jpeg, "JPEG", quality=85)
    return "data:image/jpeg;base64," + base64.b64encode(jpeg.getvalue()).decode()
