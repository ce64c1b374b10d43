"""A folder of class folders, nested or not, and telling the folders that are splits from the classes."""

import itertools
from collections import defaultdict
from collections.abc import Collection, Sequence
from pathlib import Path
from typing import NamedTuple

from pipelines.errors import UserError, some_of
from pipelines.progress import log
from pipelines.sources.listing import UNLABELLED, Entry
from pipelines.sources.spellings import normal_form
from pipelines.sources.split_names import (
    is_for_prediction,
    is_generic,
    is_good,
    plain_split,
    qualifiers,
    split_named,
)
from pipelines.walk import portable

Parts = tuple[str, ...]


class Placement(NamedTuple):
    label: Parts
    split: str | None


def label_by_folders(root: Path, names: Sequence[str], unwrap: bool) -> list[Entry]:
    """Each of these pictures with its class: the path of its folder, less the part that names a split.

    With `unwrap`, the folders that wrap everything are no part of a label, even if there is no split.
    """
    parents = [portable(name).rpartition("/")[0] for name in names]
    folders = {
        parent: tuple(part.strip() or part for part in parent.split("/")) for parent in set(parents) - {""}
    }
    classes = _only_classes(_place_folders(root, set(folders.values()), unwrap))
    for label, split in sorted(set(classes.values()), key=lambda placement: placement.label):
        if not split and plain_split(label[-1]) == "test":
            log.warning(
                "'%s' counts as a class, since there is no train folder beside it. If it holds pictures to "
                "test on, move it away.",
                "/".join(label),
            )
    entries = []
    for name, parent in zip(names, parents, strict=True):
        entry = Entry(portable(name), labels=None, path=f"{root}/{name}")
        placement = classes.get(folders.get(parent, ()))
        if placement:
            entry = entry._replace(labels=("/".join(placement.label),), split=placement.split)
        entries.append(entry)
    return entries


def telling_folders(names: Sequence[str]) -> set[str]:
    """For each picture, the innermost folder whose name could be a class's, or "" if none could."""
    telling = set()
    for folder in {name.rpartition("/")[0] for name in names} - {""}:
        innermost = next((part for part in reversed(folder.split("/")) if not is_generic(part)), "")
        telling.add("" if split_named(innermost) else innermost)
    return telling


def shared_start(paths: Collection[Sequence[str]]) -> Parts:
    """The leading parts that all these paths have."""
    levels = itertools.takewhile(lambda level: len(set(level)) == 1, zip(*paths, strict=False))
    return tuple(level[0] for level in levels)


def _only_classes(placed: dict[Parts, Placement]) -> dict[Parts, Placement]:
    """Without the folders that only gather pictures, as `test/images` does."""
    classes_in = defaultdict(set)
    for label, split in placed.values():
        classes_in[split].add(normal_form("/".join(label)))
    train, val, test = classes_in["train"], classes_in["val"], classes_in["test"]
    # Few-shot benchmarks give each split classes of its own, and inspection sets test on defects.
    tests_new_classes = (bool(val) and val.isdisjoint(train)) or all(map(is_good, train))

    def is_class(label: Parts, split: str | None) -> bool:
        if label[-1].lower() in UNLABELLED:
            return False
        name = normal_form("/".join(label))
        if split in (None, "train") or name in train or not train:
            return True
        if all(is_generic(part) or is_for_prediction(part) or part.lower() == "unknown" for part in label):
            return False
        return split == "val" or name in val or len(test) > 1 or tests_new_classes

    return {parts: placement for parts, placement in placed.items() if is_class(*placement)}


def _place_folders(root: Path, folders: Collection[Parts], unwrap: bool) -> dict[Parts, Placement]:
    """The label and split of each folder of pictures that may be a class."""
    wrappers = shared_start(folders)
    for depth in reversed(range(len(wrappers) + 1)):
        placed = _splits_on_top(root, [parts[depth:] for parts in folders if parts[depth:]])
        if placed:
            return {wrappers[:depth] + parts: placement for parts, placement in placed.items()}
    unwrapped = [parts[len(wrappers) :] for parts in folders]
    splits = {plain_split(parts[0]) if len(parts) == 1 else None for parts in unwrapped}
    if len(splits) > 1 and None not in splits:
        return {}  # `train/` and `test/` hold the pictures themselves
    placed = _splits_within([parts for parts in unwrapped if parts])
    if placed:
        return {wrappers + parts: placement for parts, placement in placed.items()}
    drops_wrappers = len(folders) > 1 and (unwrap or any(map(split_named, wrappers)))
    depth = len(wrappers) if drops_wrappers else 0
    return {parts: Placement(parts[depth:], None) for parts in folders if parts[depth:]}


def _splits_on_top(root: Path, folders: Collection[Parts]) -> dict[Parts, Placement]:
    """As in `train/cat`. A folder named `train` that holds pictures, or kinds of train, is a class."""
    inside: dict[str, set[Parts]] = {parts[0]: set() for parts in folders}
    for parts in folders:
        if parts[1:]:
            inside[parts[0]].add(parts[1:])
    splits = {top for top in inside if inside[top] and _is_split(top, inside)}
    others = {
        top
        for top in inside.keys() - splits
        if (inside[top] or not split_named(top)) and not is_for_prediction(top)
    }
    if splits and others:
        in_splits = {parts for top in splits for parts in inside[top]}
        in_others = {parts for top in others for parts in inside[top]}
        if in_splits.isdisjoint(in_others) and len(set(map(split_named, splits))) == 1:
            return {}
        raise UserError(
            f"{root} holds {_as_folders(splits)} beside {_as_folders(others)}, so it is unclear whether "
            "these are splits or classes. Name one of these folders instead, or keep only folders called "
            "train, val and test."
        )
    placed = {}
    for top in splits:
        is_doubled = _is_doubled(top, inside[top])
        for parts in inside[top]:
            label = parts[1:] if is_doubled and parts[1:] else parts
            placed[top, *parts] = Placement(label, split_named(top))
    return placed


def _is_split(top: str, inside: dict[str, set[Parts]]) -> bool:
    """`seg_test` is a split beside `seg_train`; `covid test` is none beside `pregnancy test`."""
    split = split_named(top)
    if not split:
        return False
    if plain_split(top) or {"train", "val", "test"} <= set(map(split_named, inside)):
        return True
    for other in filter(split_named, inside):
        shares_classes = not inside[top].isdisjoint(inside[other])
        if split_named(other) == split:
            if shares_classes and plain_split(other):
                return True
        elif shares_classes or plain_split(other) or qualifiers(other) == qualifiers(top):
            return True
    return False


def _is_doubled(top: str, folders: set[Parts]) -> bool:
    """An archive that was unpacked into a folder of its own name gives `seg_train/seg_train/cat`."""
    first, *more = {parts[0] for parts in folders}
    return not more and (first == top or plain_split(first) == split_named(top))


def _splits_within(folders: Collection[Parts]) -> dict[Parts, Placement]:
    """As in `cat/train` and `fruit/train/apple`."""
    children: dict[Parts, set[str | None]] = defaultdict(set)
    for parts in folders:
        for depth in range(1, len(parts)):
            children[parts[:depth]].add(plain_split(parts[depth]))
    divided = {parent: splits for parent, splits in children.items() if None not in splits}
    all_end_in_splits = all(parts[:-1] in divided for parts in folders)
    some_are_divided = any(
        len(splits) > 1 or ("test" in splits and parent in folders) for parent, splits in divided.items()
    )
    if not all_end_in_splits and not some_are_divided:
        return {}
    placed = {}
    for parts in folders:
        split_depth = next((depth for depth in range(len(parts)) if parts[:depth] in divided), None)
        if split_depth is None:
            placed[parts] = Placement(parts, None)
        else:
            label = parts[:split_depth] + parts[split_depth + 1 :]
            placed[parts] = Placement(label, plain_split(parts[split_depth]))
    if len({placement.split for placement in placed.values()}) == 1:
        return {parts: Placement(placement.label, None) for parts, placement in placed.items()}
    return placed


def _as_folders(names: Collection[str]) -> str:
    return some_of(sorted(f"{name}/" for name in names))
