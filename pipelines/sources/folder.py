"""A folder of class folders, nested or not, with or without train, val and test."""

import re
from collections.abc import Collection
from pathlib import Path

from pipelines.errors import UserError, some_of
from pipelines.progress import log
from pipelines.sources.listing import SPLIT_WORDS, ListedFile
from pipelines.walk import picture_names, portable

Parts = tuple[str, ...]


def list_folder(root: Path) -> list[ListedFile]:
    """Each picture with its class: the path of its folder, less the part that names a split."""
    names = picture_names(root)
    if not names:
        raise UserError(f"{root} holds no pictures. Name a folder that has one folder of pictures per class.")
    parents = [portable(name).rpartition("/")[0] for name in names]
    classes = _classes(root, {tuple(parent.split("/")) for parent in set(parents) if parent})
    files, loose = [], []
    for name, parent in zip(names, parents, strict=True):
        if parent in classes:
            label, split = classes[parent]
            files.append(ListedFile(label, portable(name), f"{root}/{name}", split))
        else:
            loose.append(portable(name))
    if not files:
        raise UserError(
            f"The pictures in {root} are not in class folders. Put each class in a folder of its own, "
            "name the folder above, or list the pictures in a CSV of path and label."
        )
    if loose:
        log.warning("Left out %d pictures that are in no class folder: %s.", len(loose), some_of(loose, 3))
    return files


def split_named(folder: str) -> str | None:
    """The split that a folder's name stands for, as in `Valid`, `train2017` or `seg_test`."""
    splits = {SPLIT_WORDS[word] for word in re.findall("[a-z]+", folder.lower()) if word in SPLIT_WORDS}
    return splits.pop() if len(splits) == 1 else None


def _classes(root: Path, folders: set[Parts]) -> dict[str, tuple[str, str | None]]:
    """The label and split of each folder that is a class."""
    wrappers = 0
    while folders and all(len(parts) > wrappers + 1 for parts in folders):
        heads = {parts[wrappers] for parts in folders}
        if len(heads) > 1 or split_named(*heads):
            break
        wrappers += 1  # an archive often unpacks into a folder of its own
    inner = {"/".join(parts): parts[wrappers:] for parts in folders}
    if _has_splits_on_top(root, inner.values()):
        return {
            folder: ("/".join(rest[1:] if len(rest) > 1 and rest[0] == top else rest), split_named(top))
            for folder, (top, *rest) in inner.items()
            if rest
        }
    if all(len(parts) > 1 and parts[-1].lower() in SPLIT_WORDS for parts in inner.values()):
        return {folder: ("/".join(parts[:-1]), split_named(parts[-1])) for folder, parts in inner.items()}
    return {folder: (folder, None) for folder in inner}


def _has_splits_on_top(root: Path, folders: Collection[Parts]) -> bool:
    """A folder named `train` that holds pictures, or kinds of train, is a class like any other."""
    in_splits = [parts for parts in folders if len(parts) > 1 and split_named(parts[0])]
    others = [parts for parts in folders if not split_named(parts[0])]
    if not in_splits or not others:
        return bool(in_splits)
    shared = {parts[1:] for parts in in_splits} & {parts[1:] for parts in others}
    if not shared and len({split_named(parts[0]) for parts in in_splits}) == 1:
        return False
    splits, rest = (some_of(sorted({f"{parts[0]}/" for parts in group})) for group in (in_splits, others))
    raise UserError(
        f"{root} holds {splits} beside {rest}, so it is unclear whether these are splits or classes. "
        "Name one of these folders instead, or keep only folders called train, val and test."
    )
