"""tieredImageNet: Ren et al.'s pickles, a folder for each class, or ILSVRC-2012's training set."""

import functools
from collections import defaultdict
from pathlib import Path

import numpy as np

from pipelines.errors import UserError
from pipelines.sources.class_splits import StandardSplit
from pipelines.sources.copies import folder_holding, imagenet_class, pictures_by_class
from pipelines.sources.packed import PackedSource, Spool, as_published, load_arrays
from pipelines.sources.source import SPLITS, PictureClass, Source

LAYOUT = "train_images_png.pkl and the other pickles, or a folder for each WordNet id"


def read_tieredimagenet(root: Path) -> Source | PackedSource:
    if folder := folder_holding("train_images_png.pkl", root, root / "tiered-imagenet"):
        files = [file for split in SPLITS for file in _pickles(folder, split)]
        return PackedSource(files, functools.partial(_unpack, folder))
    standard = StandardSplit("tieredimagenet")
    # In ILSVRC itself, val/ holds further pictures of the same classes, which the benchmark does not use.
    is_ilsvrc = all((root / "train" / name).is_dir() for name in standard.split_of)
    pictures = pictures_by_class(root / "train" if is_ilsvrc else root, imagenet_class)
    return standard.source(root, pictures, LAYOUT)


def _pickles(folder: Path, split: str) -> tuple[Path, Path]:
    return folder / f"{split}_images_png.pkl", folder / f"{split}_labels.pkl"


def _unpack(folder: Path, spool: Spool) -> Source:
    """The pickles name their classes in words, not by WordNet id, so only the numbers can be checked."""
    standard = StandardSplit("tieredimagenet")
    classes = []
    for split in SPLITS:
        images_file, labels_file = _pickles(folder, split)
        members = defaultdict(list)
        with as_published(images_file, labels_file):
            labels = load_arrays(labels_file)
            numbered = enumerate(zip(labels["label_specific"], load_arrays(images_file), strict=True))
            for number, (label, png) in numbered:
                members[int(label)].append(spool.add(f"{split}/{number:06d}", np.asarray(png).tobytes()))
            names = {label: f"{split}/{label:03d} {labels['label_specific_str'][label]}" for label in members}
        if len(members) != (expected := list(standard.split_of.values()).count(split)):
            raise UserError(
                f"{labels_file} has {len(members)} classes instead of {expected}. Download it again."
            )
        classes += [PictureClass(names[label], split, members[label]) for label in sorted(members)]
    return Source(classes, standard.count_notes(classes))
