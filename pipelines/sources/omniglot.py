"""Omniglot with Vinyals's split, in which each quarter turn of a character is a class."""

import functools
from collections import defaultdict
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np

from pipelines.framing import Framing
from pipelines.sources.class_splits import StandardSplit, pictures_by_class
from pipelines.sources.packed import PackedSource
from pipelines.sources.source import Picture, PictureClass, Source
from pipelines.sources.tfds import Examples, tfds_source

LAYOUT = "images_background/ and images_evaluation/, unpacked"


class TurnedPicture(NamedTuple):
    upright: Picture
    quarter_turns: int

    @property
    def name(self) -> str:
        return self.upright.name

    def stamp(self) -> str:
        return "" if self.quarter_turns else self.upright.stamp()  # once is enough

    def read(self, framing: Framing) -> np.ndarray:
        return np.rot90(_read_once(self.upright, self.upright.stamp(), framing), self.quarter_turns)


def read_omniglot(root: Path) -> Source:
    found = pictures_by_class(root, lambda parts: "/".join(parts[-3:-1]))
    # The repository's images_background_small1 and small2 repeat drawings under the same file names.
    drawings = {
        character: list({file.name.rpartition("/")[2]: file for file in reversed(files)}.values())
        for character, files in found.items()
    }
    return _turned(root, drawings)


def read_omniglot_from_tfds() -> PackedSource:
    def into_classes(examples: Examples) -> Source:
        drawings = defaultdict(list)
        for label, _, picture in examples:
            alphabet, _, number = label.rpartition("_")  # TFDS counts an alphabet's characters from 0
            drawings[f"{alphabet}/character{int(number) + 1:02d}"].append(picture)
        return _turned("TFDS's omniglot", drawings)

    return tfds_source("omniglot", into_classes)


def _turned(place: Path | str, drawings: Mapping[str, Sequence[Picture]]) -> Source:
    upright = StandardSplit("omniglot").source(place, drawings, LAYOUT)
    classes = [
        PictureClass(
            f"{group.name}/rot{90 * turns:03d}",
            group.split,
            [TurnedPicture(p, turns) for p in group.pictures],
        )
        for group in upright.classes
        for turns in range(4)
    ]
    return Source(classes, upright.notes)


@functools.lru_cache(maxsize=1024)
def _read_once(picture: Picture, stamp: str, framing: Framing) -> np.ndarray:
    """A character's four turns follow each other, so each thread's 20 drawings are still here."""
    return picture.read(framing)
