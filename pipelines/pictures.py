"""Picture files, read as a person sees them."""

import functools
import math
import re
import struct
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO

import numpy as np
import pillow_heif
from PIL import ExifTags, Image, UnidentifiedImageError

from pipelines.errors import UserError
from pipelines.framing import Framing

PIXEL_LIMIT = 250_000_000  # the largest phone sensors have 200 million
FORMATS = ("JPEG", "PNG", "WEBP", "GIF", "BMP", "TIFF", "AVIF", "HEIF", "PPM", "JPEG2000")
# A JPEG decoded at reduced size keeps this many pixels for each final one, so the resize still smooths.
OVERSAMPLING = 2
UPRIGHT = {
    2: Image.Transpose.FLIP_LEFT_RIGHT,
    3: Image.Transpose.ROTATE_180,
    4: Image.Transpose.FLIP_TOP_BOTTOM,
    5: Image.Transpose.TRANSPOSE,
    6: Image.Transpose.ROTATE_270,
    7: Image.Transpose.TRANSVERSE,
    8: Image.Transpose.ROTATE_90,
}
# An 8-bit colour JPEG with no metadata: a JFIF mark, two quantisation tables, the frame and a Huffman table.
BARE_JPEG = re.compile(
    rb"\xff\xd8\xff\xe0\0\x10JFIF.{10}(?:\xff\xdb\0\x43.{65}){2}\xff\xc0\0\x11\x08(?P<size>.{4})\x03.{9}\xff\xc4",
    re.DOTALL,
)


class UnreadablePicture(UserError):
    """One picture that cannot be used. Callers that read many collect the reasons."""

    def __init__(self, path: object, reason: str) -> None:
        super().__init__(path, reason)
        self.path, self.reason = path, reason

    def __str__(self) -> str:
        return f"{self.path} cannot be read as a picture ({self.reason}). Replace or remove it."


def read_picture(path: str | Path, framing: Framing) -> np.ndarray:
    """A file as uint8 `[size, size, 3]`."""
    if (pixels := _bare_jpeg(path, framing.size)) is not None:
        return pixels
    with opened(path) as picture:
        return framed(picture, framing)


def framed(picture: Image.Image, framing: Framing) -> np.ndarray:
    """A picture that is opened but not yet decoded, as uint8 `[size, size, 3]`."""
    side = math.ceil(OVERSAMPLING * framing.size / framing.crop)
    picture.draft(None, (side, side))
    return framing.apply(as_seen(picture))


def as_seen(picture: Image.Image) -> Image.Image:
    """Upright, in 8-bit RGB, and on white where it is transparent."""
    picture.load()  # first, because the TIFF reader turns the picture itself and drops the tag
    turn = UPRIGHT.get(picture.getexif().get(ExifTags.Base.Orientation, 1))
    if picture.mode.startswith(("I", "F")):
        picture = _eight_bit(picture)
    if picture.has_transparency_data:
        picture = Image.alpha_composite(Image.new("RGBA", picture.size, "white"), picture.convert("RGBA"))
    if picture.mode != "RGB":
        picture = picture.convert("RGB")
    if turn is not None:
        picture = picture.transpose(turn)
        picture.info = {}  # or the orientation would be applied again by the next reader
    return picture


@contextmanager
def opened(file: str | Path | IO[bytes], name: str | None = None) -> Iterator[Image.Image]:
    """A picture within the pixel limit, not yet decoded. Failures to decode it become `UnreadablePicture`."""
    _set_up_pillow()
    too_large = f"it has over {PIXEL_LIMIT // 10**6} megapixels"
    try:
        with Image.open(file, formats=FORMATS) as picture:
            if picture.width * picture.height > PIXEL_LIMIT:
                raise Image.DecompressionBombError
            yield picture
    except Image.DecompressionBombError as error:
        raise UnreadablePicture(name or file, too_large) from error
    except UnidentifiedImageError as error:
        raise UnreadablePicture(name or file, "it is empty, damaged or not a picture") from error
    except (UserError, MemoryError):
        raise
    except Exception as error:  # decoders meet damage with a dozen kinds of exception
        reason = getattr(error, "strerror", None) or f"it is damaged: {' '.join(str(error).split())}"
        raise UnreadablePicture(name or file, reason) from error


def _bare_jpeg(path: str | Path, size: int) -> np.ndarray | None:
    """The pixels of a ready-sized JPEG as benchmarks ship them, or None for any other file.

    It goes straight to Pillow's decoder, because opening so small a file costs as much as decoding it.
    """
    try:
        with open(path, "rb", buffering=0) as file:
            head = file.read(2**14)
            if not (found := BARE_JPEG.match(head)) or struct.unpack(">HH", found["size"]) != (size, size):
                return None
            return np.asarray(Image.frombytes("RGB", (size, size), head + file.read(), "jpeg", "RGB", ""))
    except (OSError, ValueError):
        return None  # the ordinary way will name the fault


def _eight_bit(picture: Image.Image) -> Image.Image:
    """Deep greys, scaled; Pillow's own conversion clips them to white."""
    values = np.nan_to_num(np.asarray(picture))
    white = 65535 if picture.mode != "F" else 1 if values.max() <= 1 else 255
    grey = np.rint(values.astype(np.float32).clip(0, white) * (255 / white)).astype(np.uint8)
    if "transparency" in picture.info:
        grey[values == picture.info["transparency"]] = 255
    return Image.fromarray(grey)


@functools.cache
def _set_up_pillow() -> None:
    pillow_heif.register_heif_opener()
    # Pillow's own limit is below a phone's largest pictures.
    if Image.MAX_IMAGE_PIXELS is not None:
        Image.MAX_IMAGE_PIXELS = max(Image.MAX_IMAGE_PIXELS, PIXEL_LIMIT)
    warnings.filterwarnings("ignore", f".*limit of {PIXEL_LIMIT} pixels", Image.DecompressionBombWarning)
    # Cameras and editors often write faulty metadata beside sound pixels.
    warnings.filterwarnings("ignore", category=UserWarning, module=r"PIL\.(Tiff|Jpeg)ImagePlugin")
