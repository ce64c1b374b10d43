"""What decoding a picture takes, and one budget for all the threads that decode."""

import os
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from PIL import ExifTags, Image

from pipelines.deep_files import DeepPicture

# With a backbone and TensorFlow beside it, a command stays below 3 GB.
BUDGET_BYTES = 1_800_000_000
# Smaller pictures do not queue. Larger ones are decoded alone, so that a shortage of memory hits no other.
NEGLIGIBLE_BYTES, ALONE_BYTES = 2**20, BUDGET_BYTES // 4
PIXEL_BYTES = 4  # as Pillow keeps one
# These decoders hold the whole file, and copies of the picture: measured peaks, in bytes a pixel.
_COPYING_DECODERS = {"WEBP": 17, "AVIF": 15, "HEIF": 15, "JPEG2000": 25}
_PLAIN_HEIF = 8  # opaque, with 8 bits and subsampled colour, as phones save it


def decoding_bytes(picture: Image.Image, stored_pixels: int) -> int:
    """About the most that decoding takes. `stored_pixels` counts those of the file, before any `draft`."""
    pixels, kind, info = picture.width * picture.height, picture.format, picture.info
    rows = 16 * picture.width + 8 * picture.height  # buffers and pointers, which tell in a very thin picture
    if kind in _COPYING_DECODERS:
        plain = (kind, picture.mode, info.get("bit_depth"), info.get("chroma")) == ("HEIF", "RGB", 8, 420)
        path = getattr(picture, "filename", "")
        file_bytes = os.path.getsize(path) if path else 0
        return rows + 2 * file_bytes + pixels * (_PLAIN_HEIF if plain else _COPYING_DECODERS[kind])
    extra = 0
    if info.get("progressive"):  # a JPEG whose coefficients are all kept, at two bytes each
        samples = [across * down for _, across, down, _ in picture.layer]  # type: ignore[attr-defined]
        extra = 2 * stored_pixels * sum(samples) // max(samples)
    elif kind == "TIFF":
        extra = _tiff_copy_bytes(picture)
    return rows + PIXEL_BYTES * pixels + extra


def deep_bytes(picture: DeepPicture) -> int:
    """Its values, and their 8-bit copy both as an array and as Pillow keeps it."""
    width, height = picture.size
    return width * height * (picture.pixel_bytes + 2 * PIXEL_BYTES)


class MemoryBudget:
    """Bytes that decoders borrow in turn."""

    def __init__(self) -> None:
        self._turn = threading.Lock()
        self._changed = threading.Condition()
        self._lent = 0

    @contextmanager
    def lending(self, wanted: int) -> Iterator[None]:
        if wanted < NEGLIGIBLE_BYTES:
            yield
            return
        amount = BUDGET_BYTES if wanted > ALONE_BYTES else wanted
        with self._turn, self._changed:  # whoever waits keeps the turn, or small ones would pass for ever
            self._changed.wait_for(lambda: self._lent + amount <= BUDGET_BYTES)
            self._lent += amount
        try:
            yield
        finally:
            with self._changed:
                self._lent -= amount
                self._changed.notify()


budget = MemoryBudget()


def _tiff_copy_bytes(picture: Any) -> int:
    """The reader turns a copy of the picture, and unpacks a strip or tile at once, which may be all of it."""
    tags, (width, height) = picture.tag_v2, picture.size
    turned = PIXEL_BYTES * width * height if tags.get(ExifTags.Base.Orientation, 1) != 1 else 0
    if picture.info.get("compression") == "raw":
        return turned
    rows = min(tags.get(ExifTags.Base.TileLength) or tags.get(ExifTags.Base.RowsPerStrip) or height, height)
    return max(turned, rows * width * max(PIXEL_BYTES, sum(tags.get(ExifTags.Base.BitsPerSample, ())) // 8))
