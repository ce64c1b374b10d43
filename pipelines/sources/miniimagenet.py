"""miniImageNet: `images/` with Ravi and Larochelle's three tables, class folders, or Ren et al.'s pickles."""

import functools
from collections import defaultdict
from pathlib import Path

from pipelines.errors import UserError
from pipelines.sources.class_splits import StandardSplit, folder_holding, imagenet_class, pictures_by_class
from pipelines.sources.listing import ReadOptions, settle
from pipelines.sources.packed import PackedSource, Spool, as_published, check_pictures, load_arrays
from pipelines.sources.source import SPLITS, PictureFile, Source
from pipelines.sources.tables.table import read_table

PICKLES = "mini-imagenet-cache-*.pkl"
LAYOUT = f"images/ with split/train.csv, val.csv and test.csv, a folder for each WordNet id, or {PICKLES}"


def read_miniimagenet(root: Path) -> Source | PackedSource:
    standard = StandardSplit("miniimagenet")
    tables = folder_holding("train.csv", root / "split", root / "splits", root)
    if tables is None or not (root / "images").is_dir():
        in_folders = pictures_by_class(root, imagenet_class)
        pickles = sorted(root.glob(PICKLES)) or sorted(root.glob(f"*/{PICKLES}"))
        if pickles and standard.missing_from(in_folders):
            return PackedSource(pickles, functools.partial(_unpack, pickles))
        return standard.source(root, in_folders, LAYOUT)
    pictures = defaultdict(list)
    for split in SPLITS:
        table = tables / f"{split}.csv"
        stated = read_table(table, ReadOptions(), pictures=root / "images")
        for file in settle(stated.entries):
            if standard.split_of.get(file.label) != split:
                raise UserError(
                    f"{table} lists '{file.label}', which is not a standard {split} class. "
                    "Use Ravi and Larochelle's tables, or give a CSV of your own as the data."
                )
            pictures[file.label].append(PictureFile(f"images/{file.name}", file.path))
    return standard.source(root, pictures, LAYOUT)


def _unpack(pickles: list[Path], spool: Spool) -> Source:
    """A class's split follows from its WordNet id, since Ren et al.'s code can swap val and test."""
    pictures = {}
    for file in pickles:
        with as_published(file):
            content = load_arrays(file)
            pixels = content["image_data"]
            check_pictures(pixels.shape, pixels.dtype)
            for name, numbers in content["class_dict"].items():
                pictures[name] = [spool.add(f"{name}/{number:05d}", pixels[number]) for number in numbers]
    return StandardSplit("miniimagenet").source(pickles[0].parent, pictures, LAYOUT)
