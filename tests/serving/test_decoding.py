import subprocess
import sys

import numpy as np
import pytest
import tensorflow as tf
from PIL import Image

from fewshot_tf.serving.decoding import decode_pictures
from pipelines.framing import Framing
from pipelines.pictures import read_picture
from tests.synthetic import encoded, photo

FRAMING = Framing(84, 0.875)


@pytest.fixture(scope="module")
def gap():
    """The mean difference between the graph's reading of a file and `predict`'s, in grey levels."""
    decode = tf.function(
        lambda files: decode_pictures(files, FRAMING), [tf.TensorSpec([None], tf.string)], autograph=False
    )
    return lambda file: np.abs(decode([file.read_bytes()])[0] - read_picture(file, FRAMING)).mean()


@pytest.mark.parametrize("kind", ["JPEG", "PNG", "WEBP"])
@pytest.mark.parametrize("byte_order", "<>")
def test_all_eight_orientations(gap, tmp_path, kind, byte_order):
    for orientation in range(1, 9):
        exif = Image.Exif()
        exif.endian, exif[0x010F], exif[0x0112] = byte_order, "a camera", orientation
        (tmp_path / "p").write_bytes(encoded(photo(), kind, exif=exif.tobytes()))
        assert gap(tmp_path / "p") < 0.5, orientation


@pytest.mark.parametrize(
    ("mode", "kind", "options"),
    [
        *((mode, "JPEG", {}) for mode in ("L", "CMYK")),
        *((mode, "PNG", {}) for mode in ("1", "L", "LA", "P", "RGBA")),
        *((mode, "BMP", {}) for mode in ("L", "P", "RGB")),
        *(("P", kind, {"transparency": 60}) for kind in ("PNG", "GIF")),
        ("P", "GIF", {"save_all": True, "append_images": [Image.new("P", (400, 300))]}),
        ("RGBA", "WEBP", {}),
    ],
)
def test_colour_modes_and_transparency(gap, tmp_path, mode, kind, options):
    picture = photo().convert(mode)
    if "A" in mode:
        picture.putalpha(Image.linear_gradient("L").resize(picture.size))
    (tmp_path / "p").write_bytes(encoded(picture, kind, **options))
    assert gap(tmp_path / "p") < 0.5


@pytest.mark.parametrize("size", [(84, 84), (20, 31), (2001, 1499)])
def test_sizes(gap, tmp_path, size):
    photo(*size).save(tmp_path / "p.jpg")
    assert gap(tmp_path / "p.jpg") < 0.5


def test_the_42_forms_agree_or_are_refused_by_format(gap, shared, tmp_path):
    photo().save(tmp_path / "photo.png")
    maker = shared("tools/make_photo_forms.py")
    subprocess.run([sys.executable, maker, tmp_path / "photo.png", tmp_path], check=True)
    files = list((tmp_path / "forms").iterdir())
    assert len(files) == 42
    for file in files:
        if file.suffix.lower() in (".heic", ".avif", ".tif", ".tiff"):
            with pytest.raises(tf.errors.InvalidArgumentError, match="cannot decode HEIC, AVIF or TIFF"):
                gap(file)
        else:
            assert gap(file) < 1, file.name
