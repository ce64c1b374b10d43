"""What a source says about its files, and the one place where that is settled into a list."""

import re
from collections import defaultdict
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from pipelines.errors import UserError, some_of
from pipelines.progress import log
from pipelines.sources.spellings import split_joined_labels
from pipelines.sources.split_names import words_of

# What labelling tools call the pictures that nobody has labelled.
UNLABELLED = ("unlabeled", "unlabelled")
# Among several labels a picture, these say that it has none.
NO_CLASS = "no class"
WORDS_FOR_NO_CLASS = (NO_CLASS, "none")
GROUP_WORDS = {
    "group", "part", "item", "object", "serial", "lot", "batch", "specimen", "sample", "slide",
    "patient", "subject", "person", "individual", "animal", "plant", "lesion", "case", "study",
    "site", "location", "plot", "scene", "session", "burst", "series", "sequence", "video",
}  # fmt: skip
Cells = tuple[tuple[str, str], ...]


class NoLabels(UserError):
    """The file does not say which pictures have which labels, so it may be about something else."""


class SeveralLabels(UserError):
    """A picture has several classes, and the caller can use only one."""


class ReadOptions(NamedTuple):
    group: str | None = None
    """The heading of the column that says which pictures belong together."""
    multi_label: bool = False


class Entry(NamedTuple):
    """One statement about a picture: a row of a table, an annotation, or the folder that it lies in."""

    name: str
    """The path as it was written. Once the file is found, its path within the source."""
    labels: tuple[str, ...] | None
    """None if nobody has labelled the picture, and empty if it shows none of the classes."""
    split: str | None = None
    place: str = ""
    """The label file and its row, for messages. It is empty if the picture's path gives the label."""
    path: str = ""
    group: str | None = None
    other_cells: Cells = ()


class StatedLabels(NamedTuple):
    """What the label files in a folder say."""

    files: list[str]
    entries: list[Entry]
    is_doubtful: bool = False
    """Whether the labels come from a column that is not headed as labels, and so may be anything."""


class ListedFile(NamedTuple):
    labels: tuple[str, ...]
    """Exactly one, unless the source was read with `multi_label`."""
    name: str
    """Relative to the folder, or to the table."""
    path: str
    split: str | None = None
    group: str | None = None
    mask: str | None = None
    """The path of the picture that marks regions of this one."""
    other_cells: Cells = ()
    """The heading and the cell of each column that was not used."""

    @property
    def label(self) -> str:
        return ";".join(self.labels)


def settle(entries: Sequence[Entry], multi_label: bool = False) -> list[ListedFile]:
    """Each labelled picture once, sorted by name. The pictures that are left out are named."""
    by_picture = defaultdict(list)
    for entry in _with_separate_labels(entries, multi_label):
        by_picture[entry.name if entry.place else entry.path].append(entry)
    files, left_out = [], []
    for statements in by_picture.values():
        labelled = [entry for entry in statements if entry.labels or (multi_label and entry.labels == ())]
        if labelled:
            files.append(_merged(labelled, multi_label))
        else:
            left_out.append(statements[0].name)
    if left_out and files:
        log.warning("Left out the pictures that have no label (%d): %s.", len(left_out), some_of(left_out, 3))
    return sorted(files, key=lambda file: file.name)


def group_like_columns(files: Iterable[ListedFile]) -> list[str]:
    """The headings of the unused columns that seem to say which pictures show the same thing."""
    columns = defaultdict(list)
    for file in files:
        for heading, cell in file.other_cells:
            if cell:
                columns[heading].append((cell, file.label))
    return [heading for heading, rows in columns.items() if _looks_like_group(heading, rows)]


def _with_separate_labels(entries: Sequence[Entry], multi_label: bool) -> list[Entry]:
    """A cell such as `crack;rust` becomes two labels, and a label such as `Unlabeled` becomes none."""
    cells = {label for entry in entries if entry.place or multi_label for label in entry.labels or ()}
    parts = split_joined_labels(cells, are_expected=multi_label)
    separate = []
    for entry in entries:
        if entry.labels:
            labels = [part for label in entry.labels for part in parts.get(label, [label])]
            stated = [label for label in labels if label.lower() not in UNLABELLED]
            classes = [
                label for label in stated if not multi_label or label.lower() not in WORDS_FOR_NO_CLASS
            ]
            entry = entry._replace(labels=None if labels and not stated else tuple(classes))
        separate.append(entry)
    return separate


def _merged(statements: list[Entry], multi_label: bool) -> ListedFile:
    first = statements[0]
    places = {label: entry.place for entry in statements for label in entry.labels or ()}
    if len(places) > 1 and not multi_label:
        raise SeveralLabels(_describe_several(first.name, places))
    # A picture that is listed for training too must still not be learnt.
    is_test = any(entry.split == "test" for entry in statements)
    return ListedFile(
        labels=tuple(sorted(places)),
        name=first.name,
        path=first.path,
        split="test" if is_test else first.split,
        group=first.group,
        other_cells=first.other_cells,
    )


def _describe_several(name: str, places: dict[str, str]) -> str:
    """`places` says where each of the picture's labels stands."""
    if len(set(places.values())) == 1:
        place = next(iter(places.values()))
        classes = f"{some_of(list(places))}, in {place}"
    else:
        classes = "; ".join(f"'{label}' in {place}" for label, place in list(places.items())[:3])
    return f"{name} has several classes ({classes}), but a picture has one class. Keep one."


def _looks_like_group(heading: str, rows: list[tuple[str, str]]) -> bool:
    """Its values repeat, and either its heading says so, or each class has several values to itself."""
    values = {value for value, _ in rows}
    if not 1 < len(values) < len(rows):
        return False
    if not GROUP_WORDS.isdisjoint(words_of(heading)):
        return True
    is_measurement = all(re.fullmatch(r"-?\d*[.,]\d+", value) for value in values)
    classes = {label for _, label in rows}
    stays_in_one_class = len(set(rows)) == len(values)
    repeats_often = 2 * len(values) <= len(rows)
    return stays_in_one_class and repeats_often and len(values) >= 2 * len(classes) and not is_measurement
