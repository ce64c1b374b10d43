"""Pictures whose class is in their file's name, as in `cat_1.jpg` beside `dog_1.jpg`."""

import posixpath
import re
from collections import Counter
from collections.abc import Sequence
from pathlib import Path

from pipelines.sources.listing import Entry
from pipelines.sources.split_names import SPLIT_WORDS, splits_in
from pipelines.walk import portable

WORD = re.compile(r"[^\s_.()\[\]#-]+")
COUNTER = re.compile(r"\d+|(?=.*\d)[0-9a-f]{6,}", re.IGNORECASE)  # a number or a hash
# What Roboflow and file managers add to a name that has its number already.
COPY_MARK = re.compile(r"_\w{3,4}\.rf\.\w+$|(?<=\d)( \(\d+\)|[ -]+copy.*)$", re.IGNORECASE)
# What cameras and programs call any picture.
CAMERA_WORD = re.compile(
    r"(im[ga]\w?|images?|mvimg|cimg|dsc\w?|pxl|dji|gopr|p|pic|pict|picture|photo|foto|frame|vid|win|scan"
    r"|capture|snapshot|screenshot|whatsapp|download|untitled|file)\d*",
    re.IGNORECASE,
)
NUMBERED_CLASS = re.compile(r"(class|label|category|grade|type)\d+", re.IGNORECASE)
# With more names than this, most must occur twice, or they name single pictures.
MOST_SINGLE_NAMES = 4


def label_by_file_names(root: Path, names: Sequence[str]) -> list[Entry]:
    """Each picture with the class in its name. The list is empty unless the names give several classes."""
    splits = splits_in([posixpath.dirname(name) for name in names])
    stems = [COPY_MARK.sub("", Path(portable(name)).stem) for name in names]
    words = [_class_in(stem) for stem in stems]
    known = set(words)
    labels = [word or (stem if stem in known else "") for word, stem in zip(words, stems, strict=True)]
    if not any(splits):
        splits, labels = _take_splits_from(labels)
    if not _are_classes([label for label, split in zip(labels, splits, strict=True) if split != "test"]):
        return []
    return [
        Entry(portable(name), (label,) if label else None, split, path=f"{root}/{name}")
        for name, label, split in zip(names, labels, splits, strict=True)
    ]


def _class_in(stem: str) -> str:
    """The first words that stand beside a number: `red_apple` in `red_apple_12`, or in `12 red_apple`."""
    words: list[re.Match[str]] = []
    has_counter = False
    for word in WORD.finditer(stem):
        is_counter = bool(COUNTER.fullmatch(word[0]))
        if is_counter or CAMERA_WORD.fullmatch(word[0]):
            has_counter = has_counter or is_counter or word[0][-1].isdecimal()
            if words and has_counter:
                break
        else:
            words.append(word)
    text = stem[words[0].start() : words[-1].end()] if words else ""
    if has_counter:
        return text
    glued = re.fullmatch(r"(\D+)\d+", text)
    return glued[1] if glued else ""


def _take_splits_from(labels: list[str]) -> tuple[list[str | None], list[str]]:
    """As in `train_cat_1.jpg` beside `test_cat_1.jpg`. It returns the splits, and the labels without them."""
    cut = [re.split(r"[\s_.-]+", label, maxsplit=1) for label in labels]
    splits = [SPLIT_WORDS.get(parts[0].lower()) for parts in cut]
    if None in splits:
        return [None] * len(labels), labels
    return splits, ["".join(parts[1:]) for parts in cut]


def _are_classes(labels: list[str]) -> bool:
    counts = Counter(filter(None, labels))
    # `cam1_007` and `cam2_007` number their cameras, not their classes.
    kinds = {label if NUMBERED_CLASS.fullmatch(label) else re.sub(r"\d", "", label) for label in counts}
    most_have_one = 2 * counts.total() > len(labels)
    names_repeat = len(counts) <= MOST_SINGLE_NAMES or 2 * len(counts) <= counts.total()
    return len(kinds) > 1 and most_have_one and names_repeat
