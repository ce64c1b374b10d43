"""Sources that keep many pictures in one file, and are opened only when records must be made."""

import hashlib
import io
import math
import pickle
import zipfile
import zlib
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import IO, Any, NamedTuple

import numpy as np
from numpy.lib import format as npy
from PIL import Image

from pipelines.errors import UserError
from pipelines.framing import Framing
from pipelines.pictures import read_picture
from pipelines.sources.source import Source, file_stamp

DAMAGE = (
    pickle.UnpicklingError,
    zipfile.BadZipFile,
    zlib.error,
    EOFError,
    FileNotFoundError,
    LookupError,
    ValueError,
    TypeError,
    AttributeError,
)
SAFE_IN_PICKLES = (
    "numpy.ndarray",
    "numpy.dtype",
    "numpy._core.multiarray._reconstruct",
    "numpy._core.multiarray.scalar",
    "numpy._core.numeric._frombuffer",
    "_codecs.encode",
)


class SpooledPicture(NamedTuple):
    name: str
    spool: str
    offset: int
    length: int

    def stamp(self) -> str:
        return f"{file_stamp(self.spool)}:{self.offset}"

    def read(self, framing: Framing) -> np.ndarray:
        with open(self.spool, "rb") as file:
            file.seek(self.offset)
            content = file.read(self.length)
        return read_picture(content, framing, self.name)


class Spool:
    """A temporary file that holds a source's pictures while they are sorted into classes."""

    def __init__(self, file: IO[bytes]) -> None:
        self._file = file

    def add(self, name: str, picture: bytes | np.ndarray) -> SpooledPicture:
        """Keep the bytes of a picture file, or uint8 pixels `[height, width, channels]`."""
        if isinstance(picture, np.ndarray):
            encoded = io.BytesIO()
            pixels = picture[..., 0] if picture.shape[2:] == (1,) else picture
            Image.fromarray(pixels).save(encoded, "PNG", compress_level=0)
            picture = encoded.getvalue()
        offset = self._file.tell()
        self._file.write(picture)
        return SpooledPicture(name, self._file.name, offset, len(picture))


@dataclass(frozen=True)
class PackedSource:
    files: Sequence[Path]
    unpack: Callable[[Spool], Source]

    def fingerprint(self) -> str:
        return hashlib.sha256(repr([(str(f), file_stamp(f)) for f in self.files]).encode()).hexdigest()

    def unpacked(self, spool: Path) -> Source:
        with open(spool, "wb") as file:
            return self.unpack(Spool(file))


@contextmanager
def as_published(*files: Path) -> Iterator[None]:
    """Turns a failure to make sense of a benchmark's files into a message that names them."""
    try:
        yield
    except DAMAGE as error:
        raise UserError(
            f"{' or '.join(map(str, files))} is missing, damaged or not as published ({error}). "
            "Download it again."
        ) from error


def load_arrays(path: Path) -> Any:
    """A pickle of plain values and NumPy arrays. Anything else could run code, and is refused."""
    with as_published(path), path.open("rb") as file:
        return _ArrayUnpickler(file, encoding="latin1").load()


def stream_pictures(path: Path, key: str) -> Iterator[np.ndarray]:
    """The pictures in an .npz, one at a time, since the whole array may not fit in memory."""
    with zipfile.ZipFile(path) as archive, archive.open(f"{key}.npy") as file:
        is_first_version = npy.read_magic(file) == (1, 0)
        read_header = npy.read_array_header_1_0 if is_first_version else npy.read_array_header_2_0
        shape, is_column_major, dtype = read_header(file)
        check_pictures(shape, dtype)
        if is_column_major:
            raise ValueError("its array is in column-major order")
        for _ in range(shape[0]):
            yield np.frombuffer(file.read(math.prod(shape[1:])), np.uint8).reshape(shape[1:])


def check_pictures(shape: tuple[int, ...], dtype: np.dtype) -> None:
    """For use within `as_published`."""
    if dtype != np.uint8 or len(shape) != 4 or shape[3] != 3:
        raise ValueError(f"it holds {dtype} of shape {shape}, not uint8 colour pictures")


class _ArrayUnpickler(pickle.Unpickler):
    def find_class(self, module: str, name: str) -> Any:
        module = module.replace("numpy.core", "numpy._core")
        if f"{module}.{name}" not in SAFE_IN_PICKLES:
            raise pickle.UnpicklingError(f"it holds a {module}.{name}")
        return super().find_class(module, name)
