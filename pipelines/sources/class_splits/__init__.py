"""The benchmarks' standard divisions of classes, and finding those classes in a copy on disk."""

import tomllib
from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from importlib import resources
from pathlib import Path

from pipelines.errors import UserError, some_of
from pipelines.sources.source import SPLITS, Picture, PictureClass, PictureFile, Source
from pipelines.walk import picture_names, portable


class StandardSplit:
    def __init__(self, benchmark: str) -> None:
        self.benchmark = benchmark
        self._splits = tomllib.loads((resources.files(__name__) / f"{benchmark}.toml").read_text("utf-8"))
        self.split_of: dict[str, str] = {
            name: split for split in SPLITS for name in self._splits[split]["classes"]
        }

    def missing_from(self, pictures: Mapping[str, Sequence[Picture]]) -> list[str]:
        return [name for name in self.split_of if not pictures.get(name)]

    def source(self, place: Path | str, pictures: Mapping[str, Sequence[Picture]], layout: str) -> Source:
        """The standard classes among `pictures`. `layout` describes a sound copy, for the message."""
        missing = self.missing_from(pictures)
        if missing:
            raise UserError(
                f"{place} lacks {len(missing):,} of the {len(self.split_of):,} classes of {self.benchmark}: "
                f"{some_of(missing, 5)}. Name a folder that holds {layout}; "
                f"or leave out '{self.benchmark}:' to use these pictures as a set of your own."
            )
        classes = [
            PictureClass(name, split, sorted(pictures[name], key=lambda picture: picture.name))
            for name, split in self.split_of.items()
        ]
        return Source(classes, self.count_notes(classes))

    def count_notes(self, classes: Sequence[PictureClass]) -> list[str]:
        """Says so if a split has more or fewer pictures than the standard."""
        differences = []
        for split in SPLITS:
            found = sum(len(group.pictures) for group in classes if group.split == split)
            expected = self._splits[split]["pictures"]
            if found != expected:
                differences.append(f"{found:,} {split} pictures instead of {expected:,}")
        if not differences:
            return []
        return [
            f"This copy of {self.benchmark} has {', '.join(differences)}. "
            "Its results cannot be compared with published ones."
        ]


def pictures_by_class(root: Path, class_of: Callable[[list[str]], str]) -> dict[str, list[PictureFile]]:
    """The pictures at any depth, grouped by what `class_of` makes of the parts of their paths."""
    pictures = defaultdict(list)
    for name in picture_names(root, quiet=True):
        pictures[class_of(["", *name.split("/")])].append(PictureFile(portable(name), f"{root}/{name}"))
    return pictures


def folder_holding(file: str, *folders: Path) -> Path | None:
    return next((folder for folder in folders if (folder / file).is_file()), None)


def imagenet_class(parts: list[str]) -> str:
    """The WordNet id that names the picture's folder, or else starts its file name."""
    folder, file = parts[-2:]
    return folder if folder[:1] == "n" and folder[1:].isdecimal() else file[:9]
