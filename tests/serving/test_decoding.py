import re

import numpy as np
import pytest
import tensorflow as tf
from PIL import Image

from fewshot_tf.exporting.decoding.decoder import picture_decoder
from pipelines.framing import Framing, Tones
from pipelines.pictures import read_picture
from tests.serving.hard_pictures import DEEP_RANGE, hard_pictures
from tests.synthetic import encoded, photo

FRAMING = Framing(84, 0.875)


@pytest.fixture(scope="module")
def gap():
    """The mean difference between the graph's reading of a file and `predict`'s, in grey levels."""
    decode = picture_decoder(FRAMING)

    def measure(file):
        pixels = decode(tf.constant([file.read_bytes()]), tf.constant(["it"]))[0]
        return np.abs(pixels - read_picture(file, FRAMING)).mean()

    return measure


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


def test_a_deep_png_is_stretched_by_the_models_range_or_refused():
    framing = FRAMING.with_tones(Tones(DEEP_RANGE))

    def decoded(file, framing):
        return picture_decoder(framing)(tf.constant([file]), tf.constant(["it"]))[0]

    for name, file in hard_pictures().items():
        if re.fullmatch("deep.*png", name):
            expected = read_picture(file, framing)
            assert expected.std() > 20 and np.abs(decoded(file, framing) - expected).mean() < 0.5, name
    with pytest.raises(tf.errors.InvalidArgumentError, match="it has values far from the examples"):
        decoded(hard_pictures((0, 4095))["deep-clear.png"], framing)
    with pytest.raises(tf.errors.InvalidArgumentError, match="it uses few of its 16 bits"):
        decoded(hard_pictures()["deep-grey.png"], FRAMING)


@pytest.mark.parametrize("size", [(84, 84), (20, 31), (2001, 1499)])
def test_sizes(gap, tmp_path, size):
    photo(*size).save(tmp_path / "p.jpg")
    assert gap(tmp_path / "p.jpg") < 0.5


def test_a_thumbnail_does_not_hide_the_size(gap, tmp_path):
    whole = encoded(photo(2001, 1499), "JPEG", comment=encoded(photo(16, 12), "JPEG"))
    (tmp_path / "p").write_bytes(whole)
    assert gap(tmp_path / "p") < 0.5


def test_the_42_forms_agree_or_are_refused_by_format(gap, photo_forms):
    files = list((photo_forms / "forms").iterdir())
    assert len(files) == 42
    for file in files:
        if file.suffix.lower() in (".heic", ".avif", ".tif", ".tiff"):
            with pytest.raises(tf.errors.InvalidArgumentError, match="cannot decode HEIC, AVIF or TIFF"):
                gap(file)
        else:
            assert gap(file) < 1, file.name
