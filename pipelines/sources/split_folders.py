"""Telling the folders that are splits from those that are classes."""

import itertools
from collections import defaultdict
from collections.abc import Collection, Sequence
from pathlib import Path
from typing import NamedTuple

from pipelines.errors import UserError, some_of
from pipelines.sources.split_names import is_for_prediction, plain_split, qualifiers, split_named

Parts = tuple[str, ...]


class Placement(NamedTuple):
    label: Parts
    split: str | None


def place_folders(root: Path, folders: Collection[Parts], unwrap: bool) -> dict[Parts, Placement]:
    """The label and split of each folder of pictures that is a class.

    With `unwrap`, the folders that wrap everything are no part of a label, even if there is no split.
    """
    wrappers = shared_start(folders)
    for depth in reversed(range(len(wrappers) + 1)):
        if placed := _splits_on_top(root, [parts[depth:] for parts in folders if parts[depth:]]):
            return {(*wrappers[:depth], *parts): placement for parts, placement in placed.items()}
    inner = [parts[len(wrappers) :] for parts in folders]
    splits = {plain_split(parts[0]) if len(parts) == 1 else None for parts in inner}
    if len(splits) > 1 and None not in splits:
        return {}
    if placed := _splits_within([parts for parts in inner if parts]):
        return {(*wrappers, *parts): placement for parts, placement in placed.items()}
    depth = len(wrappers) if len(folders) > 1 and (unwrap or any(map(split_named, wrappers))) else 0
    return {parts: Placement(parts[depth:], None) for parts in folders if parts[depth:]}


def shared_start(paths: Collection[Sequence[str]]) -> Parts:
    """The leading parts that all these paths have."""
    levels = itertools.takewhile(lambda level: len(set(level)) == 1, zip(*paths, strict=False))
    return tuple(level[0] for level in levels)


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
        in_splits, in_others = (set().union(*map(inside.__getitem__, tops)) for tops in (splits, others))
        if in_splits.isdisjoint(in_others) and len(set(map(split_named, splits))) == 1:
            return {}
        named, rest = (some_of(sorted(f"{top}/" for top in tops)) for tops in (splits, others))
        raise UserError(
            f"{root} holds {named} beside {rest}, so it is unclear whether these are splits or classes. "
            "Name one of these folders instead, or keep only folders called train, val and test."
        )
    placed = {}
    for top in splits:
        skipped = int(_is_doubled(top, inside[top]))
        for rest_parts in inside[top]:
            placed[top, *rest_parts] = Placement(rest_parts[skipped:] or rest_parts, split_named(top))
    return placed


def _is_split(top: str, inside: dict[str, set[Parts]]) -> bool:
    """`seg_test` is a split beside `seg_train`; `covid test` is none beside `pregnancy test`."""
    if not (split := split_named(top)):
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
    if not (
        all(parts[:-1] in divided for parts in folders)
        or any(len(splits) > 1 or ("test" in splits and own in folders) for own, splits in divided.items())
    ):
        return {}
    placed = {}
    for parts in folders:
        at = next((depth for depth in range(len(parts)) if parts[:depth] in divided), None)
        if at is None:
            placed[parts] = Placement(parts, None)
        else:
            placed[parts] = Placement(parts[:at] + parts[at + 1 :], plain_split(parts[at]))
    if len({placement.split for placement in placed.values()}) == 1:
        return {parts: Placement(placement.label, None) for parts, placement in placed.items()}
    return placed
