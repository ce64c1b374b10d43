"""Omniglot with Vinyals's split, in which each quarter turn of a character is a class."""

from pathlib import Path

from pipelines.errors import UserError
from pipelines.sources.source import SPLITS, PictureClass, PictureFile, Source


def read_omniglot(root: Path) -> Source:
    folders = {f"{path.parent.name}/{path.name}": path for path in root.glob("images_*/*/*")}
    classes = []
    for split in SPLITS:
        listing = root / "splits" / "vinyals" / f"{split}.txt"
        if not listing.is_file():
            raise UserError(f"{listing} is missing. Name the folder that holds images_background/.")
        for name in sorted(listing.read_text(encoding="utf-8-sig").split()):
            character, degrees = name.rsplit("/rot", 1)
            pictures = [
                PictureFile(path.relative_to(root).as_posix(), str(path), int(degrees) // 90)
                for path in sorted(folders[character].glob("*.png"))
            ]
            classes.append(PictureClass(name, split, pictures))
    return Source(classes)
