"""Picture files, read as a person sees them."""

import functools
import math
import warnings
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import IO

import numpy as np
import pillow_heif
from PIL import ExifTags, Image, UnidentifiedImageError

from pipelines import decoding_memory
from pipelines.errors import UserError
from pipelines.framing import BAND_PIXELS, Framing

PIXEL_LIMIT = 250_000_000  # the largest phone sensors have 200 million
FORMATS = ("JPEG", "PNG", "WEBP", "GIF", "BMP", "TIFF", "AVIF", "HEIF", "PPM", "JPEG2000")
# A JPEG decoded at reduced size keeps this many pixels for each final one, so the resize still smooths.
OVERSAMPLING = 2
COPY_BYTES = 20  # for each pixel that is being converted and turned
UPRIGHT = {
    2: Image.Transpose.FLIP_LEFT_RIGHT,
    3: Image.Transpose.ROTATE_180,
    4: Image.Transpose.FLIP_TOP_BOTTOM,
    5: Image.Transpose.TRANSPOSE,
    6: Image.Transpose.ROTATE_270,
    7: Image.Transpose.TRANSVERSE,
    8: Image.Transpose.ROTATE_90,
}


class UnreadablePicture(UserError):
    """One picture that cannot be used. Callers that read many collect the reasons."""

    def __init__(self, path: object, reason: str) -> None:
        super().__init__(path, reason)
        self.path, self.reason = path, reason

    def __str__(self) -> str:
        return f"{self.path} cannot be read as a picture ({self.reason}). Replace or remove it."


class _OutOfMemory(UnreadablePicture):
    pass


class _TooCostly(UserError):
    """`opened` adds the picture's name to the reason."""


def read_picture(path: str | Path, framing: Framing) -> np.ndarray:
    """A file as uint8 `[size, size, 3]`."""
    # Memory can run short through another thread's picture, which has ended by the second try.
    with suppress(MemoryError, _OutOfMemory), opened(path) as picture:
        return framed(picture, framing)
    with decoding_memory.budget.lending(decoding_memory.BUDGET_BYTES):
        pass
    with opened(path) as picture:
        return framed(picture, framing)


def framed(picture: Image.Image, framing: Framing) -> np.ndarray:
    """A picture that is opened but not yet decoded, as uint8 `[size, size, 3]`.

    It waits for its share of the memory that all decoding has between it.
    """
    stored_pixels, side = (
        picture.width * picture.height,
        math.ceil(OVERSAMPLING * framing.size / framing.crop),
    )
    picture.draft(None, (side, side))
    needed = decoding_memory.decoding_bytes(picture, stored_pixels)
    if needed > decoding_memory.BUDGET_BYTES:
        raise _TooCostly(
            f"decoding it would take {needed / 1e9:.1f} GB, and the limit is "
            f"{decoding_memory.BUDGET_BYTES / 1e9:.1f}; shrink it, or save it as PNG"
        )
    with decoding_memory.budget.lending(
        needed + COPY_BYTES * min(picture.width * picture.height, BAND_PIXELS)
    ):
        return framed_as_seen(picture, framing)


def framed_as_seen(picture: Image.Image, framing: Framing) -> np.ndarray:
    """`framing.apply(as_seen(picture))`, with no copy of the whole of a large picture."""
    if picture.width * picture.height <= BAND_PIXELS or picture.size == framing.shape[::-1]:
        return framing.apply(as_seen(picture))
    orientation, (width, height), white = _orientation(picture), picture.size, _white(picture)
    sideways = orientation >= 5

    def part(left: int, top: int, right: int, bottom: int) -> Image.Image:
        if sideways:
            left, top, right, bottom = top, left, bottom, right
        if orientation in (2, 3, 7, 8):
            left, right = width - right, width - left
        if orientation in (3, 4, 6, 7):
            top, bottom = height - bottom, height - top
        return _upright(_on_white(picture.crop((left, top, right, bottom)), white), orientation)

    return framing.apply_in_bands((height, width) if sideways else (width, height), part)


def as_seen(picture: Image.Image) -> Image.Image:
    """Upright, in 8-bit RGB, and on white where it is transparent."""
    orientation = _orientation(picture)
    return _upright(_on_white(picture, _white(picture)), orientation)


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
    except _TooCostly as error:
        raise UnreadablePicture(name or file, str(error)) from error
    except MemoryError as error:
        raise _OutOfMemory(name or file, "there is too little free memory to decode it") from error
    except UserError:
        raise
    except Exception as error:  # decoders meet damage with a dozen kinds of exception
        reason = getattr(error, "strerror", None) or f"it is damaged: {' '.join(str(error).split())}"
        raise UnreadablePicture(name or file, reason) from error


def _orientation(picture: Image.Image) -> int:
    """EXIF's number for the turn that the decoded pixels still need."""
    picture.load()  # first, because the TIFF reader turns the picture itself and drops the tag
    orientation = picture.getexif().get(ExifTags.Base.Orientation, 1)
    return orientation if orientation in UPRIGHT else 1


def _upright(picture: Image.Image, orientation: int) -> Image.Image:
    if orientation != 1:
        picture = picture.transpose(UPRIGHT[orientation])
        picture.info = {}  # or the orientation would be applied again by the next reader
    return picture


def _on_white(picture: Image.Image, white: int) -> Image.Image:
    """In 8-bit RGB."""
    if picture.mode.startswith(("I", "F")):
        picture = _eight_bit(picture, white)
    if picture.has_transparency_data:
        picture = Image.alpha_composite(Image.new("RGBA", picture.size, "white"), picture.convert("RGBA"))
    return picture if picture.mode == "RGB" else picture.convert("RGB")


def _white(picture: Image.Image) -> int:
    """The value that stands for white, if the picture is a deep grey one."""
    if picture.mode != "F":
        return 65535
    (width, height), rows = picture.size, max(1, BAND_PIXELS // picture.width)
    bands = (picture.crop((0, top, width, min(top + rows, height))) for top in range(0, height, rows))
    return 255 if any((np.asarray(band) > 1).any() for band in bands) else 1


def _eight_bit(picture: Image.Image, white: int) -> Image.Image:
    """Deep greys, scaled; Pillow's own conversion clips them to white."""
    values = np.nan_to_num(np.asarray(picture))
    grey = np.rint(values.astype(np.float32).clip(0, white) * (255 / white)).astype(np.uint8)
    if "transparency" in picture.info:
        grey[values == picture.info["transparency"]] = 255
    return Image.fromarray(grey)


@functools.cache
def _set_up_pillow() -> None:
    pillow_heif.register_heif_opener()
    # Blocks this large go back to the system when freed; smaller ones stay with each thread that used them.
    Image.core.set_block_size(max(Image.core.get_block_size(), 2**26))
    # Pillow's own limit is below a phone's largest pictures.
    if Image.MAX_IMAGE_PIXELS is not None:
        Image.MAX_IMAGE_PIXELS = max(Image.MAX_IMAGE_PIXELS, PIXEL_LIMIT)
    warnings.filterwarnings("ignore", f".*limit of {PIXEL_LIMIT} pixels", Image.DecompressionBombWarning)
    # Cameras and editors often write faulty metadata beside sound pixels.
    warnings.filterwarnings("ignore", category=UserWarning, module=r"PIL\.(Tiff|Jpeg)ImagePlugin")
