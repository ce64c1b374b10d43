"""What every source yields: named classes of pictures, each class in one split."""

import hashlib
import os
from collections.abc import Hashable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple, Protocol

import numpy as np

from pipelines.framing import Framing
from pipelines.pictures import read_picture

SPLITS = ("train", "val", "test")


class Picture(Hashable, Protocol):
    """A source may list a million, so each is small. Several threads read them at once."""

    @property
    def name(self) -> str:
        """Its path within the source."""

    def stamp(self) -> str:
        """Cheap to get, and different whenever the picture is."""

    def read(self, framing: Framing) -> np.ndarray:
        """The picture as uint8 `[size, size, 3]`, or else `UnreadablePicture`."""


class PictureFile(NamedTuple):
    name: str
    path: str

    def stamp(self) -> str:
        return file_stamp(self.path)

    def read(self, framing: Framing) -> np.ndarray:
        return read_picture(self.path, framing)


@dataclass(frozen=True)
class PictureClass:
    name: str
    split: str
    pictures: Sequence[Picture]


@dataclass(frozen=True)
class Source:
    """Classes are listed split by split. The notes are told to whoever uses the records."""

    classes: Sequence[PictureClass]
    notes: Sequence[str] = ()

    def fingerprint(self) -> str:
        """Changes when a class, a split or a picture does, so that stale records are noticed."""
        digest = hashlib.sha256(repr(self.notes).encode())
        for group in self.classes:
            lines = [group.name, group.split, *(f"{p.name}:{p.stamp()}" for p in group.pictures)]
            digest.update(repr(lines).encode())
        return digest.hexdigest()

    def unpacked(self, spool: Path) -> "Source":
        """Itself; a `PackedSource` has work to do here."""
        return self


def file_stamp(path: str | Path) -> str:
    try:
        status = os.stat(path)
    except (OSError, ValueError):
        return "missing"  # reading it will say so, together with every other unreadable file
    return f"{status.st_size}:{status.st_mtime_ns}:{status.st_mode}"
