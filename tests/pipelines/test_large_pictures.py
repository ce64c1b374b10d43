import functools
import subprocess
import sys
import time

import numpy as np
import pytest
from PIL import Image

from pipelines import decoding_memory, pictures, workers
from pipelines.framing import Framing, Tones
from pipelines.pictures import UnreadablePicture, as_seen, framed_as_seen, opened, read_picture
from tests.synthetic import photo

# Reads pictures under a cap on its address space, a little above what it has at the start.
CAPPED = """
import resource, sys
from pipelines.framing import Framing
from pipelines.pictures import UnreadablePicture, read_picture
read_picture(sys.argv[-1], Framing(8))
cap = int(open("/proc/self/statm").read().split()[0]) * resource.getpagesize() + int(sys.argv[1]) * 10**6
resource.setrlimit(resource.RLIMIT_AS, (cap, cap))
for path in sys.argv[2:]:
    try:
        print(read_picture(path, Framing(8)).max())
    except UnreadablePicture as error:
        print(error.reason)
"""


def noise(mode, size, rng):
    if mode == "F":
        values = rng.random(size[::-1], np.float32)
        values[0, 0], values[-1, -1] = np.nan, rng.choice([1, 200])
        return Image.fromarray(values)
    picture = Image.frombytes(mode, size, rng.bytes(4 * size[0] * size[1]))
    if mode == "P":
        picture.putpalette(rng.bytes(768))
        picture.info["transparency"] = 3
    return picture


@pytest.mark.parametrize("mode", ["RGB", "RGBA", "LA", "P", "1", "CMYK", "I;16", "F"])
def test_bands_give_the_very_pixels_of_the_whole_picture(mode, monkeypatch):
    monkeypatch.setattr("pipelines.pictures.BAND_PIXELS", 500)
    monkeypatch.setattr("pipelines.framing.BAND_PIXELS", 500)
    rng = np.random.default_rng(0)
    for orientation in [*range(10)] * 4:
        picture = noise(mode, tuple(rng.integers(24, 300, 2).tolist()), rng)
        picture.getexif()[0x0112] = orientation
        framing = Framing(
            int(rng.integers(4, 60)), float(rng.choice([1, 84 / 92, 0.875])), tones=Tones(plain=True)
        )
        # Rows first, then columns. Left to itself, Pillow chooses the order by the picture's shape.
        whole, side = as_seen(picture, framing.tones), framing.size
        left, top, right, bottom = framing._box(*whole.size)
        narrow = whole.resize((side, whole.height), Image.Resampling.BICUBIC, (left, 0, right, whole.height))
        expected = narrow.resize((side, side), Image.Resampling.BICUBIC, (0, top, side, bottom))
        assert np.array_equal(framed_as_seen(picture, framing), expected)


def test_bands_differ_from_the_whole_photo_only_by_rounding(monkeypatch):
    monkeypatch.setattr("pipelines.pictures.BAND_PIXELS", 5000)
    monkeypatch.setattr("pipelines.framing.BAND_PIXELS", 5000)
    for picture in (photo(400, 300), photo(200, 500)):
        assert np.abs(np.int16(framed_as_seen(picture, Framing(64))) - Framing(64).apply(picture)).max() <= 1


@pytest.mark.skipif(sys.platform != "linux", reason="needs Linux's cap on the address space")
def test_a_large_picture_is_held_once_and_a_shortage_costs_only_that_picture(tmp_path):
    Image.new("RGBA", (6000, 6000), (9, 9, 9, 255)).save(tmp_path / "large.png", compress_level=1)  # 144 MB
    Image.new("RGB", (20, 20), (7, 7, 7)).save(tmp_path / "small.png")

    def under(megabytes):
        command = [
            sys.executable,
            "-c",
            CAPPED,
            str(megabytes),
            tmp_path / "large.png",
            tmp_path / "small.png",
        ]
        return subprocess.check_output(command, text=True).splitlines()

    assert under(280) == ["9", "7"]
    assert under(100) == ["there is too little free memory to decode it", "7"]


def test_a_shortage_that_passes_costs_nothing(tmp_path, monkeypatch):
    def short_once(picture, framing):
        monkeypatch.undo()
        raise MemoryError

    Image.new("RGB", (20, 20), (7, 7, 7)).save(tmp_path / "p.png")
    monkeypatch.setattr(pictures, "framed_as_seen", short_once)
    assert read_picture(tmp_path / "p.png", Framing(8)).max() == 7


@pytest.mark.parametrize(
    ("name", "options", "bytes_a_pixel"),
    [
        ("p.png", {}, 4),
        ("p.jpg", {"progressive": True, "subsampling": 0}, 10),
        ("p.tif", {"compression": "tiff_lzw", "strip_size": 2**30}, 8),
        ("p.heic", {}, 8),
        ("p.webp", {}, 17),
    ],
)
def test_a_decoders_own_copies_count_towards_the_limit(tmp_path, monkeypatch, name, options, bytes_a_pixel):
    pictures._set_up_pillow()
    Image.new("RGB", (200, 200)).save(tmp_path / name, **options)
    with opened(tmp_path / name) as picture:
        assert decoding_memory.decoding_bytes(picture, 200**2) // 200**2 == bytes_a_pixel
    monkeypatch.setattr(decoding_memory, "BUDGET_BYTES", bytes_a_pixel * 200**2)
    with pytest.raises(UnreadablePicture, match=f"{name}.*decoding it would take"):
        read_picture(tmp_path / name, Framing(100))


def test_workers_decode_large_pictures_one_at_a_time(tmp_path, monkeypatch):
    def timed(picture, framing):
        start = time.monotonic()
        time.sleep(0.05)
        return start, time.monotonic()

    Image.new("RGB", (600, 600)).save(tmp_path / "p.png")
    monkeypatch.setattr(pictures, "framed_as_seen", timed)
    monkeypatch.setattr(decoding_memory, "ALONE_BYTES", 600**2)
    monkeypatch.setattr(workers, "usable_cores", lambda: 4)
    read = functools.partial(read_picture, framing=Framing(8))
    with workers.results_of(read, [tmp_path / "p.png"] * 4) as spans:
        moments = np.ravel(sorted(spans))
    assert len(moments) == 8 and (np.diff(moments) >= 0).all()
