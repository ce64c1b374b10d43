"""The forms in which callers give pictures: paths, Pillow images, arrays and encoded bytes."""

import io
import itertools
import os
from collections.abc import Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from PIL import Image

from fewshot_tf.classifier.arrays import PixelRanges, as_bytes
from pipelines.errors import UserError
from pipelines.framing import Framing
from pipelines.pictures import UnreadablePicture, as_seen, framed, opened, read_picture
from pipelines.walk import picture_files
from pipelines.workers import usable_cores

Picture = str | os.PathLike[str] | Image.Image | np.ndarray | bytes
Pictures = Picture | Iterable[Picture]
BATCH, THUMBNAIL_SIDE, MOST_READERS = 16, 112, 4


class Named(NamedTuple):
    name: str
    """The path as it was given, or the picture's place in its list."""
    picture: Any
    """A path, a Pillow image, a uint8 array or a file's bytes."""


class Read(NamedTuple):
    name: str
    pixels: np.ndarray | None
    """uint8 `[rows, columns, 3]`, or None with a fault."""
    fault: str | None = None
    is_file: bool = False


def is_path(given: object) -> bool:
    return isinstance(given, str | os.PathLike)


def is_one_picture(given: Any) -> bool:
    if is_path(given):
        return not Path(given).expanduser().is_dir()
    if isinstance(given, Image.Image | bytes) or not isinstance(given, Iterable):
        return True
    return len(getattr(given, "shape", ())) in (2, 3)


def named_pictures(given: Pictures, ranges: PixelRanges | None = None) -> Iterator[Named]:
    """Every picture, with each folder replaced by the pictures under it and each array as uint8."""
    ranges, is_single = ranges or PixelRanges(), is_path(given) or is_one_picture(given)
    items: Any = [given] if is_single else given
    is_stack = not is_single and len(getattr(given, "shape", ())) == 4
    stack_white = ranges.white_of("The stack of pictures", items) if is_stack else None
    for place, item in enumerate(items):
        name = f"<picture {place}>"
        if hasattr(item, "__array__") and not is_path(item):
            yield Named(name, as_bytes(item, stack_white or ranges.white_of(name, [item])))
        elif not is_path(item):
            yield Named(name, item)
        elif not (path := Path(item).expanduser()).is_dir():
            yield Named(str(path), path)
        else:
            yield from (Named(str(file), file) for file in picture_files(path))


def read_in_batches(pictures: Iterable[Named], framing: Framing) -> Iterator[list[Read]]:
    """Frame pictures on several threads. One that cannot be read keeps its place, with the reason."""

    def read(named: Named) -> Read:
        try:
            return Read(named.name, _pixels(named, framing), is_file=isinstance(named.picture, Path))
        except UnreadablePicture as error:
            return Read(named.name, None, error.reason)

    waiting = iter(pictures)
    with ThreadPoolExecutor(min(usable_cores(), MOST_READERS)) as pool:
        while batch := list(itertools.islice(waiting, BATCH)):
            # Pillow decodes lazily, and one image that is listed twice must not be decoded by two threads.
            has_images = any(isinstance(named.picture, Image.Image) for named in batch)
            yield list(map(read, batch) if has_images else pool.map(read, batch))


def picture_size(named: Named) -> tuple[int, int]:
    """In pixels, from a file's header alone; zeros if it cannot be read."""
    try:
        if isinstance(named.picture, Path | bytes):
            with opened(_as_file(named.picture)) as picture:
                return picture.size
        return _as_image(named).size
    except UnreadablePicture:
        return 0, 0


def thumbnail(pixels: np.ndarray) -> bytes:
    """A small JPEG of a framed picture."""
    picture = Image.fromarray(pixels)
    picture.thumbnail((2 * THUMBNAIL_SIDE, THUMBNAIL_SIDE))
    picture.save(file := io.BytesIO(), "JPEG", quality=80)
    return file.getvalue()


def _pixels(named: Named, framing: Framing) -> np.ndarray:
    if isinstance(named.picture, Path):
        return read_picture(named.picture, framing)
    if isinstance(named.picture, bytes):
        with opened(_as_file(named.picture), named.name) as picture:
            return framed(picture, framing)
    try:  # not `framed`, which would shrink the caller's own image
        return framing.apply(as_seen(_as_image(named)))
    except (OSError, ValueError) as error:
        raise UnreadablePicture(named.name, f"it is damaged or closed: {error}") from error


def _as_file(picture: Path | bytes) -> Path | io.BytesIO:
    return io.BytesIO(picture) if isinstance(picture, bytes) else picture


def _as_image(named: Named) -> Image.Image:
    if isinstance(named.picture, Image.Image):
        return named.picture
    if not isinstance(values := named.picture, np.ndarray):
        kind = type(named.picture).__name__
        raise UserError(f"{named.name} is of type {kind}. Give a path, a Pillow image, an array or bytes.")
    if values.ndim == 3 and values.shape[2] == 1:
        values = values[..., 0]
    if not values.size or not (values.ndim == 2 or (values.ndim == 3 and values.shape[2] in (3, 4))):
        raise UserError(
            f"{named.name} has shape {values.shape}. Give [rows, columns] or [rows, columns, 1, 3 or 4]."
        )
    return Image.fromarray(values)
