"""miniImageNet: `images/` with Ravi and Larochelle's three tables, or a folder for each class."""

from collections import defaultdict
from pathlib import Path

from pipelines.errors import UserError
from pipelines.sources.class_splits import StandardSplit
from pipelines.sources.copies import folder_holding, imagenet_class, pictures_by_class
from pipelines.sources.source import SPLITS, PictureFile, Source
from pipelines.sources.table import list_table

LAYOUT = "images/ with split/train.csv, val.csv and test.csv, or a folder for each WordNet id"


def read_miniimagenet(root: Path) -> Source:
    standard = StandardSplit("miniimagenet")
    tables = folder_holding("train.csv", root / "split", root / "splits", root)
    if tables is None or not (root / "images").is_dir():
        return standard.source(root, pictures_by_class(root, imagenet_class), LAYOUT)
    pictures = defaultdict(list)
    for split in SPLITS:
        table = tables / f"{split}.csv"
        for file in list_table(table, root / "images"):
            if standard.split_of.get(file.label) != split:
                raise UserError(
                    f"{table} lists '{file.label}', which is not a standard {split} class. "
                    "Use Ravi and Larochelle's tables, or give a CSV of your own as the data."
                )
            pictures[file.label].append(PictureFile(f"images/{file.name}", file.path))
    return standard.source(root, pictures, LAYOUT)
