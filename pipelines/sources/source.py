"""What every source yields: named classes of pictures, each class in one split."""

import hashlib
import os
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple, Protocol

import numpy as np

from pipelines.errors import UserError
from pipelines.framing import Framing
from pipelines.pictures import read_picture

SPLITS = ("train", "val", "test")


class Picture(Protocol):
    @property
    def name(self) -> str:
        """Its path within the source."""

    def stamp(self) -> str:
        """Cheap to get, and different whenever the picture is."""

    def read(self, framing: Framing) -> np.ndarray:
        """The picture as uint8 `[size, size, 3]`."""


class PictureFile(NamedTuple):
    name: str
    path: str
    quarter_turns: int = 0

    def stamp(self) -> str:
        try:
            status = os.stat(self.path)
        except OSError as error:
            raise UserError(f"{self.path} is listed but cannot be found. Restore it.") from error
        return f"{status.st_size}:{status.st_mtime_ns}"

    def read(self, framing: Framing) -> np.ndarray:
        return np.rot90(read_picture(self.path, framing), self.quarter_turns)


@dataclass(frozen=True)
class PictureClass:
    name: str
    split: str
    pictures: Sequence[Picture]


@dataclass(frozen=True)
class Source:
    classes: Sequence[PictureClass]
    notes: Sequence[str] = ()

    def fingerprint(self) -> str:
        """Changes when a class, a split or a picture does, so that stale records are noticed."""
        digest = hashlib.sha256()
        for group in self.classes:
            lines = [group.name, group.split, *(f"{p.name}:{p.stamp()}" for p in group.pictures)]
            digest.update(repr(lines).encode())
        return digest.hexdigest()
