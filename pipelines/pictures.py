"""Pictures, read as a person sees them: upright, in 8-bit sRGB, and on white where they are transparent."""

import datetime
import functools
import io
import logging
import math
import os
import warnings
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, nullcontext, suppress
from pathlib import Path
from typing import IO

import numpy as np
import pillow_heif
from PIL import ExifTags, Image, UnidentifiedImageError

from pipelines import decoding_memory
from pipelines.deep_files import DeepPicture, Refusal, deep_array, deep_grey, open_deep, stated_orientation
from pipelines.errors import UserError
from pipelines.formats import VIDEO, is_video, refusal_for
from pipelines.framing import BAND_PIXELS, UNMEASURED, Framing, Tones
from pipelines.progress import log
from pipelines.tones import common_tones, eight_bit, extent_of, in_srgb, srgb_transform

PictureSource = str | os.PathLike[str] | bytes | IO[bytes] | Image.Image | np.ndarray
"""A path, a file's bytes, an open file, a Pillow image, or an array with its channels last."""

PIXEL_LIMIT = 250_000_000  # the largest phone sensors have 200 million
FORMATS = ("JPEG", "PNG", "WEBP", "GIF", "BMP", "TIFF", "AVIF", "HEIF", "PPM", "JPEG2000")
ORDINARY_FORMATS = ("JPEG", "MPO", "PNG", "WEBP", "GIF", "BMP")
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
SIDEWAYS = (5, 6, 7, 8)


class UnreadablePicture(UserError):
    """One picture that cannot be used. Callers that read many collect the reasons."""

    def __init__(self, path: object, reason: str) -> None:
        super().__init__(path, reason)
        self.path, self.reason = path, reason

    def __str__(self) -> str:
        return f"{self.path} cannot be read as a picture ({self.reason}). Replace or remove it."


class _OutOfMemory(UnreadablePicture):
    pass


def read_picture(picture: PictureSource, framing: Framing, name: str | None = None) -> np.ndarray:
    """The framed picture, as uint8 `[rows, columns, 3]`. `name` is for an `UnreadablePicture`."""

    def read() -> np.ndarray:
        side = math.ceil(OVERSAMPLING * framing.size / framing.crop)
        with _decoding(picture, framing.tones, name, side, copied_pixels=BAND_PIXELS) as stored:
            return framed_as_seen(stored, framing)

    with suppress(_OutOfMemory):
        return read()
    # Memory can run short through another thread's picture, which has ended by the second try.
    with decoding_memory.budget.lending(decoding_memory.BUDGET_BYTES):
        pass
    return read()


def whole_picture(
    picture: PictureSource, tones: Tones, name: str | None = None, at_least: int | None = None
) -> Image.Image:
    """The picture in RGB, neither cropped nor resized. With `at_least`, a JPEG may shrink to that side."""
    with _decoding(picture, tones, name, at_least, copied_pixels=PIXEL_LIMIT) as stored:
        seen = as_seen(stored, tones)
        return seen.copy() if seen is stored else seen


def measure_tones(pictures: Iterable[PictureSource]) -> Tones:
    """The tones for a model that learns from these pictures.

    Only those of over 8 bits are decoded. Unreadable ones are passed over, since reading them names them.
    """
    extents = []
    for picture in pictures:
        with suppress(UnreadablePicture), _stored(picture, UNMEASURED) as stored:
            deep = stored if isinstance(stored, DeepPicture) else deep_grey(stored)
            if deep:
                with decoding_memory.budget.lending(_affordable(decoding_memory.deep_bytes(deep))):
                    extents.append(extent_of(deep))
    tones = common_tones([extent for extent in extents if extent])
    if tones.value_range:
        log.info("Measured the range of the deep pictures: %.6g to %.6g.", *tones.value_range)
    return tones


def picture_size(picture: PictureSource) -> tuple[int, int]:
    """The width and height when it is upright, from a file's header alone. Zeros if it cannot be read."""
    with suppress(UnreadablePicture), _stored(picture, UNMEASURED) as stored:
        width, height = stored.size
        if isinstance(stored, DeepPicture):
            is_sideways = stored.orientation in SIDEWAYS
        else:  # the TIFF reader has exchanged the sides itself
            is_sideways = stored.format != "TIFF" and stated_orientation(stored) in SIDEWAYS
        return (height, width) if is_sideways else (width, height)
    return 0, 0


def time_taken(picture: PictureSource) -> datetime.datetime | None:
    """By the camera's clock, if the file's header says."""
    with suppress(UnreadablePicture), _stored(picture, Tones(plain=True)) as stored:
        assert isinstance(stored, Image.Image)
        details = Image.Image.getexif(stored).get_ifd(ExifTags.IFD.Exif)
        if ExifTags.Base.DateTimeOriginal in details:
            return datetime.datetime.strptime(
                details[ExifTags.Base.DateTimeOriginal][:19], "%Y:%m:%d %H:%M:%S"
            )
    return None


def is_ordinary(picture: PictureSource) -> bool:
    """Whether a decoder that knows only the web's formats, 8 bits and sRGB gets this file's colours right."""
    with suppress(UnreadablePicture), _stored(picture, UNMEASURED) as stored:
        if isinstance(stored, DeepPicture) or stored.format not in ORDINARY_FORMATS or stored.mode == "CMYK":
            return False
        mode = "L" if stored.mode in ("L", "LA") else "RGB"
        return srgb_transform(stored.info.get("icc_profile"), mode) is None
    return False


def framed_as_seen(picture: Image.Image, framing: Framing) -> np.ndarray:
    """`framing.apply(as_seen(picture))`, with no copy of the whole of a large picture."""
    if picture.width * picture.height <= BAND_PIXELS or picture.size == framing.shape[::-1]:
        return framing.apply(as_seen(picture, framing.tones))
    picture = _shallow(picture, framing.tones)
    orientation = _orientation(picture)
    width, height = picture.size

    def part(left: int, top: int, right: int, bottom: int) -> Image.Image:
        if orientation in SIDEWAYS:
            left, top, right, bottom = top, left, bottom, right
        if orientation in (2, 3, 7, 8):
            left, right = width - right, width - left
        if orientation in (3, 4, 6, 7):
            top, bottom = height - bottom, height - top
        return _upright(_on_white(picture.crop((left, top, right, bottom)), framing.tones), orientation)

    return framing.apply_in_bands((height, width) if orientation in SIDEWAYS else (width, height), part)


def as_seen(picture: Image.Image, tones: Tones = UNMEASURED) -> Image.Image:
    """A Pillow image upright, in 8-bit sRGB, and on white where it is transparent."""
    picture = _shallow(picture, tones)
    orientation = _orientation(picture)
    return _upright(_on_white(picture, tones), orientation)


@contextmanager
def opened(file: str | Path | IO[bytes], name: str | None = None) -> Iterator[Image.Image]:
    """A file as Pillow opens it, not yet decoded. Failures to decode it become `UnreadablePicture`."""
    _set_up_pillow()
    with _naming_failures(name or file), Image.open(file, formats=FORMATS) as picture:
        _check_pixels(picture.size)
        yield picture


@contextmanager
def _decoding(
    picture: PictureSource, tones: Tones, name: str | None, side: int | None, copied_pixels: int
) -> Iterator[Image.Image]:
    """A Pillow image of the picture, once it has its share of the memory that all decoding has between it.

    A JPEG may shrink to `side`. The block converts at most `copied_pixels` at a time.
    """
    with _stored(picture, tones, name) as stored:
        if isinstance(stored, DeepPicture):
            needed = decoding_memory.deep_bytes(stored)
        elif stored is picture:  # the caller's own image, which a draft would shrink
            needed = 0
        else:
            stored_pixels = math.prod(stored.size)
            if side:
                stored.draft(None, (side, side))
            needed = decoding_memory.decoding_bytes(stored, stored_pixels)
        copies = COPY_BYTES * min(math.prod(stored.size), copied_pixels)
        with decoding_memory.budget.lending(_affordable(needed) + copies):
            yield eight_bit(stored, tones) if isinstance(stored, DeepPicture) else stored


@contextmanager
def _stored(
    picture: PictureSource, tones: Tones, name: str | None = None
) -> Iterator[Image.Image | DeepPicture]:
    """The picture from the reader that suits it, not yet decoded."""
    _set_up_pillow()
    path = os.fspath(picture) if isinstance(picture, str | os.PathLike) else None
    name = name or path or "The input"
    with _naming_failures(name):
        if isinstance(picture, Image.Image):
            yield picture
        elif isinstance(picture, np.ndarray):
            yield _of_array(picture, name)
        elif isinstance(picture, str | os.PathLike):
            with open(picture, "rb") as file, _of_file(file, tones, name, path) as stored:
                yield stored
        else:
            with _of_file(
                io.BytesIO(picture) if isinstance(picture, bytes) else picture, tones, name
            ) as stored:
                yield stored


def _of_array(values: np.ndarray, name: str) -> DeepPicture | Image.Image:
    if not values.size or values.ndim < 2 or values.shape[2:] not in ((), (1,), (3,), (4,)):
        raise UserError(
            f"{name} has shape {values.shape}. Give [rows, columns] or [rows, columns, 1, 3 or 4]."
        )
    if values.dtype != np.uint8:
        return deep_array(values)
    return Image.fromarray(values[..., 0] if values.shape[2:] == (1,) else values)


@contextmanager
def _of_file(
    file: IO[bytes], tones: Tones, name: str, path: str | None = None
) -> Iterator[Image.Image | DeepPicture]:
    # First, since Pillow would take a camera's raw file for the small preview in it.
    reason = refusal_for(name)
    if reason:
        raise Refusal(reason)
    file.seek(0)
    try:
        deep = None if tones.plain else open_deep(file)
        opening = nullcontext(deep) if deep else Image.open(path or file, formats=FORMATS)
    except UnidentifiedImageError as error:
        file.seek(0)
        if is_video(file.read(12)):
            raise Refusal(VIDEO) from error
        file.seek(0)
        if tones.plain and open_deep(file):
            raise Refusal(
                "this model has no range of values for such files; fit or train it again"
            ) from error
        raise
    with opening as stored:
        _check_pixels(stored.size)
        yield stored


@contextmanager
def _naming_failures(name: object) -> Iterator[None]:
    try:
        yield
    except Image.DecompressionBombError as error:
        raise UnreadablePicture(name, f"it has over {PIXEL_LIMIT // 10**6} megapixels") from error
    except UnidentifiedImageError as error:
        raise UnreadablePicture(name, "it is empty, damaged or not a picture") from error
    except Refusal as error:
        raise UnreadablePicture(name, str(error)) from error
    except MemoryError as error:
        raise _OutOfMemory(name, "there is too little free memory to decode it") from error
    except UserError:
        raise
    except Exception as error:  # decoders meet damage with a dozen kinds of exception
        reason = getattr(error, "strerror", None) or f"it is damaged: {' '.join(str(error).split())}"
        raise UnreadablePicture(name, reason) from error


def _check_pixels(size: tuple[int, int]) -> None:
    if math.prod(size) > PIXEL_LIMIT:
        raise Image.DecompressionBombError


def _affordable(needed_bytes: int) -> int:
    if needed_bytes > decoding_memory.BUDGET_BYTES:
        raise Refusal(
            f"decoding it would take {needed_bytes / 1e9:.1f} GB, and the limit is "
            f"{decoding_memory.BUDGET_BYTES / 1e9:.1f}; shrink it, or save it as an 8-bit PNG"
        )
    return needed_bytes


def _shallow(picture: Image.Image, tones: Tones) -> Image.Image:
    deep = deep_grey(picture)
    return eight_bit(deep, tones) if deep else picture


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


def _on_white(picture: Image.Image, tones: Tones) -> Image.Image:
    """An 8-bit picture in sRGB."""
    profile = None if tones.plain else picture.info.get("icc_profile")
    if picture.has_transparency_data:
        opaque_mode = "L" if picture.mode in ("L", "LA") else "RGB"
        white = Image.new("RGBA", picture.size, "white")
        picture = Image.alpha_composite(white, picture.convert("RGBA")).convert(opaque_mode)
    return in_srgb(picture, profile)


@functools.cache
def _set_up_pillow() -> None:
    pillow_heif.register_heif_opener()
    # Blocks this large go back to the system when freed; smaller ones stay with each thread that used them.
    Image.core.set_block_size(max(Image.core.get_block_size(), 2**26))
    # Pillow's own limit is below a phone's largest pictures.
    if Image.MAX_IMAGE_PIXELS is not None:
        Image.MAX_IMAGE_PIXELS = max(Image.MAX_IMAGE_PIXELS, PIXEL_LIMIT)
    warnings.filterwarnings("ignore", f".*limit of {PIXEL_LIMIT} pixels", Image.DecompressionBombWarning)
    logging.getLogger("PIL.TiffImagePlugin").setLevel(logging.CRITICAL)  # it logs the bands that it lacks
    # Cameras and editors often write faulty metadata beside sound pixels.
    warnings.filterwarnings("ignore", category=UserWarning, module=r"PIL\.(Tiff|Jpeg)ImagePlugin")
