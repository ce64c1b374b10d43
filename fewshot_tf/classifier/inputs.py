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


class Read(NamedTuple):
    name: str
    pixels: np.ndarray | None
    """uint8 `[size, size, 3]`, or None with a fault."""
    fault: str | None = None


def is_path(given: object) -> bool:
    return isinstance(given, str | os.PathLike)


def is_one_picture(given: Any) -> bool:
    if is_path(given):
        return not Path(given).expanduser().is_dir()
    if isinstance(given, Image.Image | bytes) or not isinstance(given, Iterable):
        return True
    return len(getattr(given, "shape", ())) in (2, 3)


def named_pictures(given: Pictures) -> Iterator[Named]:
    """Every picture, with each folder replaced by the pictures under it."""
    items: Any = [given] if is_path(given) or is_one_picture(given) else given
    for place, item in enumerate(items):
        if not is_path(item):
            yield Named(f"<picture {place}>", item)
        elif not (path := Path(item).expanduser()).is_dir():
            yield Named(str(path), path)
        else:
            yield from (Named(str(file), file) for file in picture_files(path))


def read_in_batches(pictures: Iterable[Named], framing: Framing) -> Iterator[list[Read]]:
    """Frame pictures on several threads. One that cannot be read keeps its place, with the reason."""

    def read(named: Named) -> Read:
        try:
            return Read(named.name, _pixels(named, framing))
        except UnreadablePicture as error:
            return Read(named.name, None, error.reason)

    waiting = iter(pictures)
    with ThreadPoolExecutor(min(usable_cores(), MOST_READERS)) as pool:
        while batch := list(itertools.islice(waiting, BATCH)):
            # Pillow decodes lazily, and one image that is listed twice must not be decoded by two threads.
            has_images = any(isinstance(named.picture, Image.Image) for named in batch)
            yield list(map(read, batch) if has_images else pool.map(read, batch))


def short_side(named: Named) -> int:
    """In pixels, from a file's header alone; 0 if it cannot be read."""
    try:
        if isinstance(named.picture, Path | bytes):
            with opened(_as_file(named.picture)) as picture:
                return min(picture.size)
        return min(_as_image(named).size)
    except UnreadablePicture:
        return 0


def thumbnail(pixels: np.ndarray) -> bytes:
    """A small JPEG of a framed picture."""
    picture = Image.fromarray(pixels)
    picture.thumbnail((THUMBNAIL_SIDE, THUMBNAIL_SIDE))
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
    if not hasattr(named.picture, "__array__"):
        kind = type(named.picture).__name__
        raise UserError(f"{named.name} is of type {kind}. Give a path, a Pillow image, an array or bytes.")
    values = np.asarray(named.picture)
    if values.ndim == 3 and values.shape[2] == 1:
        values = values[..., 0]
    if not values.size or not (values.ndim == 2 or (values.ndim == 3 and values.shape[2] in (3, 4))):
        raise UserError(
            f"{named.name} has shape {values.shape}. Give [rows, columns] or [rows, columns, 1, 3 or 4]."
        )
    if values.dtype == np.uint16:
        values = values / 257
    elif values.dtype.kind in "fb" and values.max() <= 1:
        values = values * 255.0
    if values.dtype.kind not in "uif" or not 0 <= values.min() <= values.max() <= 255:
        raise UserError(
            f"{named.name} needs values from 0 to 255, or floats from 0 to 1, with no normalising."
        )
    return Image.fromarray(values if values.dtype == np.uint8 else np.rint(values).astype(np.uint8))
