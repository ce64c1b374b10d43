"""Pairing a picture with a file that is about it: a mask, or a file of its annotations."""

import functools
import posixpath
import re
from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence

from pipelines.sources.split_names import FILLER_WORDS, SPLIT_WORDS, split_of_folder
from pipelines.walk import has_picture_ending, portable

# Words in a folder's name that say what kind of file it holds, and not which pictures they are about.
KIND_WORDS = {
    *FILLER_WORDS,
    "jpegimages", "label", "annotation", "ann", "xml", "xmls", "json", "txt",
    "mask", "masks", "ground", "truth", "groundtruth", "gt", "segmentation",
}  # fmt: skip


def without_ending(name: str) -> str:
    """`cat/1` for `cat/1.txt`, and for `cat/1.jpg.json` too."""
    stem = posixpath.splitext(name)[0]
    return posixpath.splitext(stem)[0] if has_picture_ending(stem) else stem


def pair_with_pictures(companions: Mapping[str, str], pictures: Sequence[str]) -> dict[str, str]:
    """The picture of each companion that has exactly one.

    `companions` gives for each of them the path that it suggests, without an ending. Its picture has the
    same file name, and lies in the same folder or else in the most similar one: `labels/train/1.txt` goes
    with `images/train/1.jpg`, and `ground_truth/crack/1.png` with `test/crack/1.png`.
    """
    waiting = dict(companions)
    free = {picture: without_ending(picture) for picture in pictures}
    pairs = {}
    for folder_key in (_whole_folder, _telling_words, _words_without_splits, _no_folder):
        if not waiting:
            break
        candidates = _by_key(free.items(), folder_key)
        for key, (companion, *rivals) in _by_key(waiting.items(), folder_key).items():
            if rivals or len(candidates.get(key, ())) != 1:
                continue
            picture = candidates[key][0]
            splits = {split_of_folder(waiting[companion]), split_of_folder(picture)}
            if len(splits - {None}) <= 1:
                pairs[companion] = picture
                del waiting[companion], free[picture]
    return pairs


def _by_key(
    files: Iterable[tuple[str, str]], folder_key: Callable[[str], tuple[str, ...]]
) -> dict[tuple[str, ...], list[str]]:
    by_key = defaultdict(list)
    for name, path in files:
        folder, stem = posixpath.split(portable(path))
        by_key[stem, *folder_key(folder)].append(name)
    return by_key


def _whole_folder(folder: str) -> tuple[str, ...]:
    return (folder,)


@functools.lru_cache(4096)
def _telling_words(folder: str) -> tuple[str, ...]:
    words = re.findall(r"[^\W\d_]+|\d+", folder.lower())
    return tuple(SPLIT_WORDS.get(word, word) for word in words if word not in KIND_WORDS)


def _words_without_splits(folder: str) -> tuple[str, ...]:
    return tuple(word for word in _telling_words(folder) if word not in SPLIT_WORDS)


def _no_folder(folder: str) -> tuple[str, ...]:
    return ()
