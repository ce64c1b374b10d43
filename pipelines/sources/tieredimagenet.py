"""tieredImageNet: Ren et al.'s pickles, FEAT's arrays, class folders, or ILSVRC-2012's training set."""

import functools
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from pipelines.errors import UserError
from pipelines.sources.class_splits import StandardSplit, folder_holding, imagenet_class, pictures_by_class
from pipelines.sources.packed import PackedSource, Spool, as_published, load_arrays, stream_pictures
from pipelines.sources.source import SPLITS, PictureClass, Source

PNGS, ARRAYS = "images_png.pkl", "images.npz"
LAYOUT = f"train_{PNGS} or train_{ARRAYS} with the other splits and labels, or a folder for each WordNet id"


def read_tieredimagenet(root: Path) -> Source | PackedSource:
    packed = _packed(root, PNGS)
    if packed:
        return packed
    standard = StandardSplit("tieredimagenet")
    # In ILSVRC itself, val/ holds further pictures of the same classes, which the benchmark does not use.
    is_ilsvrc = all((root / "train" / name).is_dir() for name in standard.split_of)
    pictures = pictures_by_class(root / "train" if is_ilsvrc else root, imagenet_class)
    packed = _packed(root, ARRAYS)
    if packed and standard.missing_from(pictures):
        return packed
    return standard.source(root, pictures, LAYOUT)


def _packed(root: Path, kind: str) -> PackedSource | None:
    folder = folder_holding(f"train_{kind}", root, *sorted(root.glob("[Tt]iered*")))
    if not folder:
        return None
    files = {split: (folder / f"{split}_{kind}", folder / f"{split}_labels.pkl") for split in SPLITS}
    return PackedSource([file for pair in files.values() for file in pair], functools.partial(_unpack, files))


def _unpack(files: dict[str, tuple[Path, Path]], spool: Spool) -> Source:
    """The files number their classes, and give no WordNet id, so only the counts can be checked."""
    standard = StandardSplit("tieredimagenet")
    classes = []
    for split, (images_file, labels_file) in files.items():
        members = defaultdict(list)
        with as_published(images_file, labels_file):
            labels = _class_names(labels_file)
            for number, (label, picture) in enumerate(zip(labels, _pictures(images_file), strict=True)):
                members[label].append(spool.add(f"{split}/{number:06d}", picture))
        expected = list(standard.split_of.values()).count(split)
        if len(members) != expected:
            raise UserError(
                f"{labels_file} has {len(members)} classes instead of {expected}. Download it again."
            )
        classes += [PictureClass(f"{split}/{label}", split, members[label]) for label in sorted(members)]
    return Source(classes, standard.count_notes(classes))


def _class_names(file: Path) -> list[str]:
    """One for each picture. Ren et al. add words to the numbers, and FEAT's copy does not."""
    content = load_arrays(file)
    if "label_specific" in content:
        return [f"{int(n):03d} {content['label_specific_str'][n]}" for n in content["label_specific"]]
    return [str(label).zfill(3) for label in content["labels"]]


def _pictures(file: Path) -> Iterator[bytes | np.ndarray]:
    if file.name.endswith(PNGS):
        return (np.asarray(png).tobytes() for png in load_arrays(file))
    return (pixels[..., ::-1] for pixels in stream_pictures(file, "images"))  # OpenCV made them, as BGR
