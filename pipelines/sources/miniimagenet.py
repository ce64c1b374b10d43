"""miniImageNet as `images/*.jpg` with Ravi and Larochelle's `split/{train,val,test}.csv`."""

import csv
from collections import defaultdict
from pathlib import Path

from pipelines.errors import UserError
from pipelines.sources.source import SPLITS, PictureClass, PictureFile, Source


def read_miniimagenet(root: Path) -> Source:
    classes = []
    for split in SPLITS:
        table = root / "split" / f"{split}.csv"
        if not table.is_file():
            raise UserError(f"{table} is missing. Name the folder that holds images/ and split/.")
        files = defaultdict(list)
        with table.open(encoding="utf-8-sig", newline="") as rows:
            for row in csv.DictReader(rows):
                files[row["label"]].append(f"images/{row['filename']}")
        for label, names in sorted(files.items()):
            classes.append(PictureClass(label, split, [PictureFile(n, f"{root}/{n}") for n in sorted(names)]))
    return Source(classes)
