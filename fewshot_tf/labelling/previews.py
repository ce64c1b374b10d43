"""Pictures as a browser gets them: upright, of a bounded size, and encoded anew as JPEG."""

import functools
import io
from pathlib import Path

from PIL import Image

from pipelines import decoding_memory
from pipelines.framing import Framing
from pipelines.pictures import COPY_BYTES, as_seen, framed, opened

SIDES = {"small": 320, "large": 1_280}
# Of a larger picture, unless it decodes at a reduced size, the middle is shown. That takes no copy of it.
MOST_WHOLE_PIXELS = 60_000_000


def preview(path: Path, side: int) -> bytes:
    with opened(path) as picture:
        stored_pixels = picture.width * picture.height
        if stored_pixels > MOST_WHOLE_PIXELS and picture.format != "JPEG":
            return as_jpeg(Image.fromarray(framed(picture, Framing(side))))
        picture.draft(None, (side, side))
        needed = decoding_memory.decoding_bytes(picture, stored_pixels)
        with decoding_memory.budget.lending(needed + COPY_BYTES * picture.width * picture.height):
            seen = as_seen(picture)
            seen.thumbnail((side, side))
            return as_jpeg(seen)


@functools.lru_cache(2_000)
def small_preview(path: Path, picture_id: str) -> bytes:
    """The id changes with the file."""
    return preview(path, SIDES["small"])


def as_jpeg(picture: Image.Image) -> bytes:
    picture.save(file := io.BytesIO(), "JPEG", quality=85, comment=b"")
    return file.getvalue()
