"""Small pictures for the page. A browser cannot draw HEIC or TIFF, and draws a deep picture nearly black."""

import base64
import io

import numpy as np
from PIL import Image

from fewshot_tf.classifier import PictureInput
from fewshot_tf.reports.classifier.map_pictures import with_map
from fewshot_tf.server.loaded_version import LoadedVersion, Tensors
from pipelines.framing import Shrinking
from pipelines.pictures import picture_size, read_picture

SIDE = 320


def previews(version: LoadedVersion, file: bytes) -> Tensors:
    """Further outputs for a readable picture, as `data:` addresses: `preview`, and a classifier's `map`."""
    picture = Image.fromarray(read_picture(file, Shrinking(SIDE, tones=version.tones)))
    pictures = {"preview": picture}
    if version.classifier:
        (answer,) = version.classifier.answers([PictureInput("the picture", file)], maps=True)
        assert answer.place_map
        left, top, right, bottom = version.classifier.encoder.framing.shares_read(*picture_size(file))
        width, height = picture.size
        part_read = picture.crop((left * width, top * height, right * width, bottom * height))
        pictures["map"] = with_map(part_read, answer.place_map)
    return {name: np.array([_data_address(shown)]) for name, shown in pictures.items()}


def _data_address(picture: Image.Image) -> str:
    jpeg = io.BytesIO()
    picture.save(jpeg, "JPEG", quality=85)
    return "data:image/jpeg;base64," + base64.b64encode(jpeg.getvalue()).decode()
