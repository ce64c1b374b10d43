"""The ways in which copies of the benchmarks lie on disk."""

from collections import defaultdict
from collections.abc import Callable
from pathlib import Path

from pipelines.sources.source import PictureFile
from pipelines.walk import picture_names, portable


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
