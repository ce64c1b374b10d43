import io
import random
import struct
import subprocess
import sys
import zlib

import numpy as np
import pillow_heif
import pytest
from PIL import Image, ImageOps

from pipelines.errors import UserError
from pipelines.framing import Framing
from pipelines.pictures import as_seen, opened, read_picture
from pipelines.walk import picture_files
from tests.synthetic import photo


def gap(first, second):
    return np.abs(first.astype(int) - second).mean()


def png_that_claims(width, height):
    def chunk(kind, content):
        return (
            struct.pack(">I", len(content)) + kind + content + struct.pack(">I", zlib.crc32(kind + content))
        )

    header = struct.pack(">IIBBBBB", width, height, 8, 2, 0, 0, 0)
    return b"\x89PNG\r\n\x1a\n" + chunk(b"IHDR", header) + chunk(b"IDAT", b"") + chunk(b"IEND", b"")


def test_all_42_forms_read_as_a_person_sees_them(shared, tmp_path):
    photo().save(tmp_path / "photo.png")
    maker = shared("tools/make_photo_forms.py")
    subprocess.run([sys.executable, maker, tmp_path / "photo.png", tmp_path], check=True)
    framing = Framing(84)
    gaps = {
        file.name: gap(
            read_picture(file, framing), read_picture(tmp_path / f"expected/{file.name}.png", framing)
        )
        for file in picture_files(tmp_path / "forms")
    }
    assert len(gaps) == 42
    assert {name: value for name, value in gaps.items() if value > 3} == {}
    assert picture_files(tmp_path / "litter") == []
    for file in (tmp_path / "broken").iterdir():
        with pytest.raises(UserError, match=file.name):
            read_picture(file, framing)


@pytest.mark.parametrize("ending", ["jpg", "png", "tif", "heic"])
@pytest.mark.parametrize("orientation", range(1, 9))
def test_orientation_is_applied_once(tmp_path, ending, orientation):
    pillow_heif.register_heif_opener()
    exif = Image.Exif()
    exif[0x0112] = orientation
    stored = photo(96, 64)
    stored.save(tmp_path / f"p.{ending}", exif=exif.tobytes(), **({} if ending == "tif" else {"quality": 95}))
    tagged = photo(96, 64)
    tagged.info["exif"] = exif.tobytes()
    upright = np.asarray(ImageOps.exif_transpose(tagged))
    with opened(tmp_path / f"p.{ending}") as picture:
        assert gap(np.asarray(as_seen(as_seen(picture))), upright) < 6


@pytest.mark.parametrize(
    ("picture", "options", "grey"),
    [
        (Image.new("RGBA", (4, 4), (0, 0, 0, 0)), {"format": "PNG"}, 255),
        (Image.new("LA", (4, 4), (0, 128)), {"format": "PNG"}, 127),
        (Image.new("RGB", (4, 4)), {"format": "PNG", "transparency": (0, 0, 0)}, 255),
        (Image.new("P", (4, 4)), {"format": "GIF", "transparency": 0}, 255),
        (Image.new("I;16", (4, 4), 100 * 257), {"format": "PNG"}, 100),
        (Image.new("I;16", (4, 4), 100 * 257), {"format": "PPM"}, 100),
        (Image.new("F", (4, 4), 0.2), {"format": "TIFF"}, 51),
    ],
)
def test_transparency_is_white_and_deep_greys_are_scaled(tmp_path, picture, options, grey):
    picture.save(tmp_path / "p", **options)
    assert np.unique(read_picture(tmp_path / "p", Framing(4))).tolist() == [grey]


def test_large_jpegs_are_decoded_at_reduced_size_to_the_same_picture(tmp_path, monkeypatch):
    photo(2001, 1499).save(tmp_path / "p.jpg")
    framing, decoded, apply = Framing(84, 84 / 92), [], Framing.apply
    with Image.open(tmp_path / "p.jpg") as picture:
        in_full = framing.apply(picture)
    monkeypatch.setattr(Framing, "apply", lambda self, p: decoded.append(p.size) or apply(self, p))
    assert gap(read_picture(tmp_path / "p.jpg", framing), in_full) < 2
    assert decoded == [(251, 188)]


@pytest.mark.parametrize("subsampling", [0, 2])
def test_ready_sized_jpegs_give_pillows_pixels(tmp_path, subsampling):
    noise = np.random.default_rng(0).integers(256, size=(84, 84, 3), dtype=np.uint8)
    Image.fromarray(noise).save(tmp_path / "p.jpg", quality=100, subsampling=subsampling)
    with Image.open(tmp_path / "p.jpg") as picture:
        expected = np.asarray(picture)
    assert np.array_equal(read_picture(tmp_path / "p.jpg", Framing(84)), expected)


def test_the_pixel_limit_is_above_a_phones_and_is_checked_before_decoding(tmp_path, recwarn):
    with opened(io.BytesIO(png_that_claims(16320, 12240))) as picture:
        assert picture.size == (16320, 12240)
    assert not recwarn
    for side in (16_000, 60_000):
        (tmp_path / "huge.png").write_bytes(png_that_claims(side, side))
        with pytest.raises(UserError, match=r"huge\.png.*over 250 megapixels"):
            read_picture(tmp_path / "huge.png", Framing(84))


@pytest.mark.parametrize("kind", ["JPEG", "PNG", "WEBP", "GIF", "BMP", "TIFF"])
def test_a_file_cut_short_is_refused_by_name(tmp_path, kind):
    whole, chance = io.BytesIO(), random.Random(0)
    photo(84, 84).save(whole, kind)
    for length in [0, *chance.sample(range(whole.tell() - 40), 20)]:
        (tmp_path / "cut").write_bytes(whole.getvalue()[:length])
        with pytest.raises(UserError, match="cut cannot be read"):
            read_picture(tmp_path / "cut", Framing(84))
