"""CUB-200-2011: the official download, cropped here to its boxes, or a copy that is cropped already."""

from collections import defaultdict
from pathlib import Path
from typing import NamedTuple

import numpy as np

from pipelines.errors import UserError
from pipelines.framing import Framing
from pipelines.pictures import UnreadablePicture, whole_picture
from pipelines.sources.class_splits import StandardSplit, folder_holding, pictures_by_class
from pipelines.sources.packed import as_published
from pipelines.sources.source import Source, file_stamp

LAYOUT = "images/, images.txt and bounding_boxes.txt, or cropped pictures in a folder for each species"


class BoxedPicture(NamedTuple):
    name: str
    path: str
    box: tuple[float, float, float, float]

    def stamp(self) -> str:
        return f"{file_stamp(self.path)}:{self.box}"

    def read(self, framing: Framing) -> np.ndarray:
        left, top, right, bottom = self.box
        picture = whole_picture(self.path, framing.tones)
        # Some boxes reach past the edge, where cropping would add black.
        inside = (max(left, 0), max(top, 0), min(right, picture.width), min(bottom, picture.height))
        if inside[0] >= inside[2] or inside[1] >= inside[3]:
            raise UnreadablePicture(self.path, "its box in bounding_boxes.txt lies outside it")
        return framing.apply(picture.crop(inside))


def read_cub(root: Path) -> Source:
    standard = StandardSplit("cub")
    above = [root.parent] if root.name == "images" else []
    official = folder_holding("bounding_boxes.txt", root, root / "CUB_200_2011", *above)
    if official:
        return standard.source(official, _boxed_pictures(official), LAYOUT)
    by_species = {name.partition(".")[2].lower(): name for name in standard.split_of}

    def class_of(parts: list[str]) -> str:
        folder, file = parts[-2:]
        return folder if folder in standard.split_of else by_species.get(file.rsplit("_", 2)[0].lower(), "")

    return standard.source(root, pictures_by_class(root, class_of), LAYOUT)


def _boxed_pictures(root: Path) -> dict[str, list[BoxedPicture]]:
    names, boxes = _by_id(root / "images.txt"), _by_id(root / "bounding_boxes.txt")
    if not (root / "images").is_dir():
        raise UserError(f"{root} has no images/ folder. Unpack the whole of CUB_200_2011.tgz there.")
    pictures = defaultdict(list)
    with as_published(root / "images.txt", root / "bounding_boxes.txt"):
        for number, (name,) in names.items():
            x, y, width, height = map(float, boxes[number])
            picture = BoxedPicture(f"images/{name}", f"{root}/images/{name}", (x, y, x + width, y + height))
            pictures[name.partition("/")[0]].append(picture)
    return pictures


def _by_id(listing: Path) -> dict[str, list[str]]:
    with as_published(listing):
        rows = [line.split() for line in listing.read_text(encoding="utf-8-sig").splitlines()]
    return {row[0]: row[1:] for row in rows if row}
