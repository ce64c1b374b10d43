"""Telling masks, which mark regions of photos, from the photos.

A name only makes a picture a suspect, since `mask/` beside `no_mask/` is a class. Its pixels decide.
"""

import posixpath
import re
from collections import Counter, defaultdict
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np

from pipelines.errors import some_of
from pipelines.pictures import UnreadablePicture, opened
from pipelines.progress import log
from pipelines.sources.companions import pair_with_pictures, without_ending

MASK_WORD = re.compile(
    r"[\s_.-]*(masks?|ground[\s_-]?truths?|segmentations?|trimaps?|annotations?"
    r"|(?<![a-z])(gt|gtfine|segs?|anno?|labels?|labelids|matte|alpha|manual)(?![a-z]))[\s_.-]*",
    re.IGNORECASE,
)
SAMPLE = 5
# In a mask, nearly every pixel is like its neighbour, and has one of a few colours. Soft edges add more.
LEAST_FLAT_SHARE = 0.8
FEW_COLOURS = 32
LEAST_SHARE_OF_FEW_COLOURS = 0.9
SAMPLED_SIDE = 256


class Suspicion(NamedTuple):
    """What makes a picture a suspect. The pictures that share this are judged together."""

    word_in_name: str
    folder: str
    has_namesake: bool
    """As `1.png` has beside `1.jpg`."""
    ending: str


def without_masks(root: str | Path, names: Sequence[str]) -> list[str]:
    """Those of a folder's pictures that are no masks. The masks are named."""
    masks = find_masks(root, names)
    if masks:
        log.info("Passed over the masks in %s (%d): %s.", root, len(masks), some_of(sorted(masks), 3))
    return [name for name in names if name not in masks]


def find_masks(root: str | Path, names: Sequence[str]) -> set[str]:
    masks: set[str] = set()
    named_as_masks: set[str] = set()
    for suspicion, suspects in _suspects(names).items():
        if _look_like_masks(root, suspects):
            masks.update(suspects)
            named_as_masks.update(suspects if suspicion.word_in_name else ())
    photos = [name for name in names if name not in masks]
    if masks and (not photos or _look_like_masks(root, photos)):
        # All the pictures are drawings, so only `1_mask.png` beside `1.png` is clear.
        return set(masks_of(photos, sorted(named_as_masks)).values())
    return masks


def masks_of(photos: Sequence[str], masks: Sequence[str]) -> dict[str, str]:
    """The mask of each photo that has one."""
    suggested = {}
    for mask in masks:
        folder, stem = posixpath.split(without_ending(mask))
        suggested[mask] = posixpath.join(folder, MASK_WORD.sub("", stem))
    return {photo: mask for mask, photo in pair_with_pictures(suggested, photos).items()}


def _suspects(names: Sequence[str]) -> dict[Suspicion, list[str]]:
    paths = [posixpath.splitext(name) for name in names]
    namesakes = Counter(path for path, _ in paths)
    mask_folders = {
        folder: next(filter(MASK_WORD.search, reversed(folder.split("/"))), "")
        for folder in {name.rpartition("/")[0] for name in names}
    }
    suspects = defaultdict(list)
    for name, (path, ending) in zip(names, paths, strict=True):
        folder, _, stem = path.rpartition("/")
        word = MASK_WORD.search(stem)
        if word or mask_folders[folder] or namesakes[path] > 1:
            suspicion = Suspicion(word[1] if word else "", mask_folders[folder], namesakes[path] > 1, ending)
            suspects[suspicion].append(name)
    return suspects


def _look_like_masks(root: str | Path, names: Sequence[str]) -> bool:
    sample = names[:: (len(names) - 1) // SAMPLE + 1]
    return 2 * sum(_looks_like_mask(Path(root, name)) for name in sample) > len(sample)


def _looks_like_mask(path: Path) -> bool:
    try:
        with opened(path) as picture:
            picture.draft(None, (4 * SAMPLED_SIDE, 4 * SAMPLED_SIDE))
            step = max(1, min(picture.size) // SAMPLED_SIDE)
            pixels = np.atleast_3d(np.asarray(picture))[::step, ::step]
    except UnreadablePicture:
        return False
    is_like_neighbour = (pixels == np.roll(pixels, 1, axis=1)).all(axis=2)
    if is_like_neighbour.mean() < LEAST_FLAT_SHARE:
        return False
    _, counts = np.unique(pixels.reshape(-1, pixels.shape[2]), axis=0, return_counts=True)
    return np.sort(counts)[-FEW_COLOURS:].sum() >= LEAST_SHARE_OF_FEW_COLOURS * counts.sum()
