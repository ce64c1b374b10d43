"""The forms in which callers give pictures (paths, Pillow images, arrays and bytes), and reading them."""

import hashlib
import io
import itertools
import os
from collections.abc import Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from PIL import Image

from pipelines.errors import UserError
from pipelines.framing import UNMEASURED, Framing, Tones
from pipelines.pictures import UnreadablePicture, read_picture
from pipelines.progress import progress_bar
from pipelines.storage import cache_folder, replacing
from pipelines.walk import picture_files
from pipelines.workers import usable_cores

Picture = str | os.PathLike[str] | Image.Image | np.ndarray | bytes
Pictures = Picture | Iterable[Picture]
BATCH = 16
MOST_READERS = 4
THUMBNAIL_SIDE = 112
# Resizing with antialiasing overshoots a little, and the excess is clipped.
OVERSHOOT = 0.01
# Up to this multiple of the smaller range, an array could be overshot as well as very dark.
UNCLEAR_UP_TO = 2
DEEP_WHITE = 65_535


class PictureInput(NamedTuple):
    name: str
    """The path as it was given, or the picture's place in its list."""
    content: Any
    """A path, a Pillow image, an array or a file's bytes."""


class DecodedPicture(NamedTuple):
    name: str
    pixels: np.ndarray | None
    """The framed picture, uint8 `[rows, columns, 3]`. It is None if there is a fault."""
    fault: str | None = None
    is_file: bool = False

    def pixels_or_error(self) -> np.ndarray:
        if self.pixels is None:
            raise UnreadablePicture(self.name, str(self.fault))
        return self.pixels


class ExamplePicture(NamedTuple):
    """Where an example's picture may be found. A classifier itself holds no pixels."""

    name: str
    digest: str
    framing: Framing

    @property
    def thumbnail(self) -> bytes:
        """A small JPEG, from the local cache or from the file. It is empty if neither has the picture."""
        with suppress(OSError):
            return _thumbnail_file(self.digest).read_bytes()
        if not os.path.isfile(self.name):
            return b""
        pixels = _decoded(PictureInput(self.name, Path(self.name)), self.framing).pixels
        if pixels is None or pixel_digest(pixels) != self.digest:
            return b""
        keep_thumbnail(self.digest, thumbnail(pixels))
        return thumbnail(pixels)


class ArrayRanges:
    """The one rule by which the arrays of a call become pixels.

    Floats run to 1 or to 255, uint16 to 255 or beyond, and other integers to 255. An array has the smaller
    range if its values fit in it, and a stack of pictures is one array. What could be either is refused.
    Deep arrays stay as they are, and are read like deep files, by the classifier's `tones`.
    """

    def __init__(self, tones: Tones = UNMEASURED) -> None:
        self._tones = tones
        self._first_of_kind: dict[tuple[int, ...], tuple[int, str]] = {}

    def white_of(self, name: str, pictures: Iterable[Any]) -> int:
        """The value that stands for white in these pictures, which are one array."""
        low, high = 0.0, 0.0
        dtype = np.dtype(np.uint8)
        is_binary, has_black = True, False
        for values in map(np.asarray, pictures):
            dtype = values.dtype
            if dtype == np.uint8:
                return 255
            if dtype.kind not in "buif":
                raise UserError(f"{name} holds {dtype}. Give pixels as uint8 or float32.")
            low = np.minimum(low, values.min(initial=0))
            high = np.maximum(high, values.max(initial=0))
            is_binary = is_binary and high <= 1 and bool(np.all((values == 0) | (values == 1)))
            has_black = has_black or (is_binary and not values.all())
        if self._is_in_stored_range(dtype, low, high):
            return DEEP_WHITE

        whites = _possible_whites(dtype)
        slack = OVERSHOOT if dtype.kind == "f" else 0
        white = next((top for top in whites if high <= top * (1 + slack)), None)
        found = f"{name} has values from {low:.4g} to {high:.5g}"
        if white is None or low < -white * slack:
            raise UserError(
                f"{found}. It needs values from 0 to 255, or floats from 0 to 1: leave out any normalising, "
                "and clip what resizing overshot."
            )
        if len(whites) == 1 or not high:
            return white
        either = f"white could be {whites[0]} or {whites[1]:,}"
        if white != whites[0] and high < UNCLEAR_UP_TO * whites[0]:
            raise UserError(f"{found}, so {either}. Clip it to {whites[0]}, or convert it to uint8.")
        if dtype.kind == "f" and is_binary and has_black:
            raise UserError(
                f"{name} holds only 0.0 and 1.0, so {either}. Convert a black-and-white picture to bool, "
                "and a dark one to uint8."
            )
        first_white, first_name = self._first_of_kind.setdefault(whites, (white, name))
        if white != first_white:
            raise UserError(
                f"{found}, and {first_name} seems to run to {first_white:,}, so {either}. "
                "Convert the pictures to uint8, or give them as one stack."
            )
        return white

    def _is_in_stored_range(self, dtype: np.dtype, low: float, high: float) -> bool:
        """Whether the examples were deep, and this array holds values like theirs."""
        if self._tones.value_range is None or dtype.kind == "b":
            return False
        black, white = self._tones.value_range
        is_in_shares = dtype.kind == "f" and low >= -OVERSHOOT and high <= 1 + OVERSHOOT
        if is_in_shares and white > UNCLEAR_UP_TO:
            return False
        span = white - black
        return low <= white and black <= high <= max(white, 0) + span


def is_path(given: object) -> bool:
    return isinstance(given, str | os.PathLike)


def is_one_picture(given: Any) -> bool:
    if is_path(given):
        return not Path(given).expanduser().is_dir()
    if isinstance(given, Image.Image | bytes) or not isinstance(given, Iterable):
        return True
    return len(getattr(given, "shape", ())) in (2, 3)


def picture_inputs(given: Pictures, ranges: ArrayRanges | None = None) -> Iterator[PictureInput]:
    """Every picture that was given. A folder is replaced by the pictures under it."""
    ranges = ranges or ArrayRanges()
    is_single = is_path(given) or is_one_picture(given)
    items: Any = [given] if is_single else given
    is_stack = not is_single and len(getattr(given, "shape", ())) == 4
    stack_white = ranges.white_of("The stack of pictures", items) if is_stack else None
    for place, item in enumerate(items):
        name = f"<picture {place}>"
        if is_path(item):
            path = Path(item).expanduser()
            for file in picture_files(path) if path.is_dir() else [path]:
                yield PictureInput(str(file), file)
        elif hasattr(item, "__array__"):
            white = stack_white or ranges.white_of(name, [item])
            yield PictureInput(name, _as_pixels(name, np.asarray(item), white))
        elif isinstance(item, Image.Image | bytes):
            yield PictureInput(name, item)
        else:
            kind = type(item).__name__
            raise UserError(f"{name} is of type {kind}. Give a path, a Pillow image, an array or bytes.")


def read_in_batches(pictures: Iterable[PictureInput], framing: Framing) -> Iterator[list[DecodedPicture]]:
    """Frame pictures on several threads. One that cannot be read keeps its place, with the reason."""
    waiting = iter(pictures)
    with ThreadPoolExecutor(min(usable_cores(), MOST_READERS)) as pool:
        while batch := list(itertools.islice(waiting, BATCH)):
            # Pillow decodes lazily, and one image that is listed twice must not be decoded by two threads.
            has_images = any(isinstance(picture.content, Image.Image) for picture in batch)
            each = map if has_images else pool.map
            yield list(each(_decoded, batch, itertools.repeat(framing)))


def read_each(pictures: Sequence[PictureInput], framing: Framing) -> Iterator[DecodedPicture]:
    """As `read_in_batches`, one at a time and with a progress bar."""
    with progress_bar("Reading", len(pictures), "picture") as bar:
        for batch in read_in_batches(pictures, framing):
            yield from batch
            bar.update(len(batch))


def pixel_digest(pixels: np.ndarray) -> str:
    """What a framed picture is known by."""
    return hashlib.sha256(pixels.tobytes()).hexdigest()[:32]


def thumbnail(pixels: np.ndarray) -> bytes:
    """A small JPEG of a framed picture."""
    picture = Image.fromarray(pixels)
    picture.thumbnail((2 * THUMBNAIL_SIDE, THUMBNAIL_SIDE))
    file = io.BytesIO()
    picture.save(file, "JPEG", quality=80)
    return file.getvalue()


def keep_thumbnail(digest: str, jpeg: bytes) -> None:
    """Put an example's thumbnail in this machine's cache, so that galleries can show it when it has moved."""
    file = _thumbnail_file(digest)
    if not os.path.exists(file):
        with suppress(UserError), replacing(file) as partial:  # a gallery can do without it
            partial.write_bytes(jpeg)


def _thumbnail_file(digest: str) -> Path:
    # The digest may come from a stranger's classifier, and must not lead out of the folder.
    return cache_folder("thumbnails") / f"{''.join(filter(str.isalnum, digest))}.jpg"


def _decoded(picture: PictureInput, framing: Framing) -> DecodedPicture:
    try:
        pixels = read_picture(picture.content, framing, picture.name)
    except UnreadablePicture as error:
        return DecodedPicture(picture.name, None, error.reason)
    return DecodedPicture(picture.name, pixels, is_file=isinstance(picture.content, Path))


def _possible_whites(dtype: np.dtype) -> tuple[int, ...]:
    if dtype.kind == "b":
        return (1,)
    if dtype.kind == "f":
        return 1, 255
    return (255, DEEP_WHITE) if dtype == np.uint16 else (255,)


def _as_pixels(name: str, values: np.ndarray, white: int) -> np.ndarray:
    """The array as uint8, unless it is deep."""
    if values.ndim == 3 and values.shape[2] == 1:
        values = values[..., 0]
    if not values.size or not (values.ndim == 2 or (values.ndim == 3 and values.shape[2] in (3, 4))):
        raise UserError(
            f"{name} has shape {values.shape}. Give [rows, columns] or [rows, columns, 1, 3 or 4]."
        )
    if values.dtype == np.uint8 or white == DEEP_WHITE:
        return values
    return np.rint(values.astype(np.float64) * (255 / white)).clip(0, 255).astype(np.uint8)
