"""Giving each of the user's classes to train, val or test, so that no test class was trained on."""

import hashlib
from collections import defaultdict
from collections.abc import Iterable

from pipelines.errors import some_of
from pipelines.sources.source import SPLITS, Picture, PictureClass, Source

SHARES = {"val": 0.16, "test": 0.20}  # miniImageNet's
USUAL_WAY = 5


def divided(pictures: Iterable[tuple[str, str | None, Picture]], seed: int) -> Source:
    """Classes from `(label, split or None, picture)`. Given splits are kept if they share no class."""
    members, given = defaultdict(list), defaultdict(set)
    for label, split, picture in pictures:
        members[label].append(picture)
        given[label].add(split)
    split_of, notes = _divide(given, seed)
    classes = [
        PictureClass(label, split_of[label], sorted(members[label], key=lambda picture: picture.name))
        for label in sorted(members, key=lambda label: (SPLITS.index(split_of[label]), label))
    ]
    return Source(classes, notes)


def _divide(given: dict[str, set[str | None]], seed: int) -> tuple[dict[str, str], list[str]]:
    shared = sorted(label for label, splits in given.items() if len(splits) > 1)
    split_of = {label: next(iter(splits)) or "train" for label, splits in given.items()}
    lacking = [split for split in SHARES if split not in split_of.values()]
    if shared:
        cause = (
            f"{len(shared):,} of the {len(given):,} classes appear in more than one split "
            f"({some_of(shared, 3)}), but few-shot tests need unseen classes. "
            "The splits were pooled and the classes"
        )
    elif len(lacking) == len(SHARES) or "train" not in split_of.values():
        cause = "The data has no split into train, val and test, so its classes were"
    elif lacking:
        cause = f"The data has no {lacking[0]} split, so its train classes were"
    else:
        return split_of, []
    if shared or "train" not in split_of.values():
        split_of, lacking = dict.fromkeys(given, "train"), list(SHARES)

    # Ranking by hash, so that adding a class moves few of the others.
    pool = sorted(
        (label for label, split in split_of.items() if split == "train"),
        key=lambda label: hashlib.sha256(f"{seed}:{label}".encode()).digest(),
    )
    least = min(USUAL_WAY, len(pool) // (len(lacking) + 1))
    counts = {split: max(least, round(SHARES[split] * len(pool))) for split in lacking}
    for split in reversed(lacking):
        split_of.update((pool.pop(), split) for _ in range(counts[split]))
    sizes = ", ".join(f"{count:,} {split}" for split, count in {"train": len(pool), **counts}.items())
    return split_of, [f"{cause} divided at random with split seed {seed}: {sizes}."]
