"""Pictures with their labels, from the forms in which callers give them."""

import itertools
import os
from collections.abc import Iterable, Mapping, Sequence
from numbers import Number
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from fewshot_tf.classifier.data.label_sets import label_of
from fewshot_tf.classifier.data.pictures import ArrayRanges, PictureInput, Pictures, is_path, picture_inputs
from pipelines.errors import UserError
from pipelines.framing import UNMEASURED, Tones
from pipelines.progress import log
from pipelines.sources.archive import is_archive
from pipelines.sources.labelled import read_labels
from pipelines.sources.listing import SeveralLabels, group_like_columns
from pipelines.sources.masks import without_masks
from pipelines.walk import picture_names, portable

UNKNOWN = "unknown"
Examples = Pictures | Mapping[Any, Pictures]
Labels = str | bytes | float | Iterable[Any] | None
Groups = str | Iterable[Any] | None


class LabelledPicture(NamedTuple):
    label: str
    picture: PictureInput
    split: str | None = None
    """Either "train", "val" or "test", if its source has splits."""
    group: str = ""
    """Pictures with one group are held out together."""
    in_estimate: bool = True
    """False has it learnt, but never scored in the estimate."""
    source: str = ""
    """The absolute path of the folder, table or zip that listed it."""


def list_examples(
    examples: Examples,
    labels: Labels = None,
    tones: Tones = UNMEASURED,
    group: Groups = None,
    to_learn: bool = False,
    multi_label: bool = False,
) -> list[LabelledPicture]:
    """Each picture with its label.

    Args:
        tones: those of the classifier that will read the pictures.
        group: the heading of a table's column of groups; or a group for each picture, beside `labels`.
        to_learn: they are a new classifier's examples, so a folder of nothing but pictures is one class.
        multi_label: a picture may have any number of classes, which its label then joins.
    """
    if labels is None and isinstance(examples, str | os.PathLike):
        if not (group is None or isinstance(group, str)):
            raise UserError("Beside a table, `group` is the heading of one of its columns. Give that.")
        return _from_disk(Path(examples).expanduser(), group, to_learn, multi_label)
    ranges = ArrayRanges(tones)
    if isinstance(examples, Mapping):
        if labels is not None:
            raise UserError("A mapping of label to pictures needs no `labels`. Drop them.")
        listed = []
        for label, pictures in examples.items():
            as_text = label_set_text if multi_label else label_text
            listed += _paired(pictures, as_text(label, "A label in the mapping"), ranges, multi_label)
    elif labels is None:
        raise UserError("These pictures have no labels. Give `labels`, or a mapping of label to pictures.")
    else:
        listed = _paired(examples, labels, ranges, multi_label)
    return listed if group is None else _with_groups(listed, group)


def pictures_to_learn(listed: Sequence[LabelledPicture]) -> list[LabelledPicture]:
    """Everything but the test part."""
    kept = [labelled for labelled in listed if labelled.split != "test"]
    if listed and not kept:
        raise UserError(
            f"Every labelled picture is in a test part, as {listed[0].picture.name} is, and a test part is "
            "never learnt. Add a train part; or, to learn from these, name the test folder itself or remove "
            "the table's column of splits."
        )
    return kept


def pictures_to_score(listed: Sequence[LabelledPicture]) -> list[LabelledPicture]:
    """The test part where there is one, and otherwise everything."""
    return [labelled for labelled in listed if labelled.split == "test"] or list(listed)


def shown_labels(labels: Iterable[str]) -> list[str]:
    """The labels as answers spell them. A user's class called "unknown" must differ from no class."""
    labels = list(labels)
    stand_in = UNKNOWN
    while stand_in in labels:
        stand_in += " (class)"
    return [stand_in if label == UNKNOWN else label for label in labels]


def label_texts(labels: Any, count: int) -> list[str]:
    """A text for each label. One label alone stands for all `count` pictures."""
    if hasattr(labels, "__array__"):
        array = np.asarray(labels)  # also since a table of one-hot rows would give its headings
        labels = array if array.ndim else array[()]
    if isinstance(labels, str | bytes) or not isinstance(labels, Iterable):
        return [label_text(labels, "The label")] * count
    return [label_text(label, f"Label {place}") for place, label in enumerate(labels)]


def label_text(label: Any, title: str) -> str:
    """The class that text, a number, bytes, a tensor or a one-hot row names. Messages call it `title`."""
    is_numbers = isinstance(label, tuple) and all(isinstance(part, Number | np.bool_) for part in label)
    if isinstance(label, list) or is_numbers:
        label = _single_value(np.array(label, object), title)
    elif hasattr(label, "__array__") and not isinstance(label, np.generic):
        label = _single_value(np.asarray(label), title)
    if isinstance(label, bytes):
        try:
            label = label.decode()
        except UnicodeDecodeError as error:
            raise UserError(f"{title} is not UTF-8: {label!r}. Give it as text.") from error
    if isinstance(label, set | dict):
        raise UserError(f"{title} is {label!r}, but a picture has one class. Give a name or a number.")
    if label is None or not _equals_itself(label):
        raise UserError(f"{title} is missing ({label}). Give each picture a label, or leave the picture out.")
    text = portable(str(label).strip())
    if not text:
        raise UserError(f"{title} is empty. Give each class a name.")
    return text


def label_set_text(classes: Any, title: str) -> str:
    """The label that joins some classes, which may be given as a list, or joined already."""
    if isinstance(classes, str):
        return label_of([portable(classes)])
    is_several = isinstance(classes, Iterable) and not isinstance(classes, bytes)
    return label_of(label_text(name, title) for name in (classes if is_several else [classes]))


def _label_set_texts(labels: Any, count: int) -> list[str]:
    """As `label_texts`. A table of 0 and 1 has a column for each class, named by heading or by number."""
    if isinstance(labels, str | bytes) or not isinstance(labels, Iterable):
        return [label_set_text(labels, "The label")] * count
    rows = np.asarray(labels).tolist() if hasattr(labels, "__array__") else list(labels)
    if count == 1 and all(isinstance(row, str) for row in rows):
        return [label_set_text(rows, "The label")]
    if _are_marks(rows):
        headings = getattr(labels, "columns", range(len(rows[0])))
        rows = [itertools.compress(headings, row) for row in rows]
    return [label_set_text(row, f"Label {place}") for place, row in enumerate(rows)]


def _are_marks(rows: list[Any]) -> bool:
    if not all(isinstance(row, list | tuple | np.ndarray) for row in rows):
        return False
    return len(set(map(len, rows))) == 1 and all(mark in (0, 1) for row in rows for mark in row)


def _paired(given: Any, labels: Labels, ranges: ArrayRanges, multi_label: bool) -> list[LabelledPicture]:
    place = Path(given).expanduser() if is_path(given) else None
    if place and place.is_dir():
        given = [place / name for name in without_masks(place, picture_names(place))]
    pictures = list(picture_inputs(given, ranges))
    if not pictures:
        raise UserError(f"There are no pictures for {labels!r}. Give at least one for each class.")
    texts = (_label_set_texts if multi_label else label_texts)(labels, len(pictures))
    if len(texts) != len(pictures):
        raise UserError(
            f"There are {len(pictures)} pictures and {len(texts)} labels. Give one label for each."
        )
    source = _source_name(place) if place else ""
    return [
        LabelledPicture(text, picture, source=source) for text, picture in zip(texts, pictures, strict=True)
    ]


def _with_groups(listed: list[LabelledPicture], given: str | Iterable[Any]) -> list[LabelledPicture]:
    groups = [] if isinstance(given, str) else [label_text(group, "A group") for group in given]
    if len(groups) != len(listed):
        raise UserError(
            f"These {len(listed)} pictures come from no table, so `group` needs a list with a group for each."
        )
    return [labelled._replace(group=group) for labelled, group in zip(listed, groups, strict=True)]


def _from_disk(place: Path, group: str | None, to_learn: bool, multi_label: bool) -> list[LabelledPicture]:
    listed = []
    is_packed = is_archive(place)
    source = _source_name(place)
    try:
        files = read_labels(place, group=group, multi_label=multi_label, flat_is_class=to_learn)
    except SeveralLabels as error:
        raise UserError(
            f"{error} To learn several classes a picture, fit with `multi_label=True`."
        ) from error
    if to_learn and not any(file.group for file in files):
        for heading in group_like_columns(files)[:1]:
            log.warning(
                "The column '%s' seems to say which pictures show the same thing. If it does, pass "
                "`group=%s`, so that the estimate holds them out together.",
                heading,
                heading,
            )
    for file in sorted(files, key=lambda file: (file.label, file.name)):
        # A picture in a zip goes by its name there, and not by that of its copy in the cache.
        name = place / file.name if is_packed else Path(file.path)
        picture = PictureInput(str(name), Path(file.path))
        listed.append(LabelledPicture(file.label, picture, file.split, file.group or "", source=source))
    return listed


def _source_name(place: Path) -> str:
    return portable(os.path.abspath(place))


def _single_value(values: np.ndarray, title: str) -> Any:
    """An array's only value, or the place of a one-hot row's 1."""
    if values.size == 1:
        return values.flat[0]
    row = values.tolist()
    if values.ndim == 1 and row.count(1) == 1 and row.count(0) == len(row) - 1:
        return row.index(1)
    raise UserError(
        f"{title} is {np.array2string(values, threshold=10)}, but a picture has one class. "
        "Give a name, a number or a one-hot row."
    )


def _equals_itself(label: Any) -> bool:
    """NaN does not, and pandas's NA will not say."""
    answer = label == label
    return isinstance(answer, bool | np.bool_) and bool(answer)
