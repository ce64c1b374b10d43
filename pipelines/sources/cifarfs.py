"""CIFAR-FS: all of CIFAR-100, divided by class. From its Python download, class folders or TFDS."""

import functools
from collections import defaultdict
from pathlib import Path

from pipelines.sources.class_splits import StandardSplit, folder_holding, pictures_by_class
from pipelines.sources.packed import PackedSource, Spool, as_published, load_arrays
from pipelines.sources.source import Source
from pipelines.sources.tfds import Examples, tfds_source

LAYOUT = "cifar-100-python/, or a folder for each of CIFAR-100's classes"


def read_cifarfs(root: Path) -> Source | PackedSource:
    folder = folder_holding("meta", root, root / "cifar-100-python")
    if folder:
        files = [folder / name for name in ("meta", "train", "test")]
        return PackedSource(files, functools.partial(_unpack, folder))
    return StandardSplit("cifarfs").source(root, pictures_by_class(root, lambda parts: parts[-2]), LAYOUT)


def read_cifarfs_from_tfds() -> PackedSource:
    def into_classes(examples: Examples) -> Source:
        pictures = defaultdict(list)
        for label, _, picture in examples:
            pictures[label].append(picture)
        return StandardSplit("cifarfs").source("TFDS's cifar100", pictures, LAYOUT)

    return tfds_source("cifar100", into_classes)


def _unpack(folder: Path, spool: Spool) -> Source:
    with as_published(folder / "meta"):
        class_names = load_arrays(folder / "meta")["fine_label_names"]
    pictures = defaultdict(list)
    for part in ("train", "test"):
        with as_published(folder / part):
            batch = load_arrays(folder / part)
            images = batch["data"].reshape(-1, 3, 32, 32).transpose(0, 2, 3, 1)
            for pixels, label, file in zip(images, batch["fine_labels"], batch["filenames"], strict=True):
                name = class_names[label]
                pictures[name].append(spool.add(f"{part}/{name}/{file}", pixels))
    return StandardSplit("cifarfs").source(folder, pictures, LAYOUT)
