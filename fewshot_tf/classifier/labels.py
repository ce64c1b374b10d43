"""Labels as callers hold them (text, numbers, bytes, tensors and one-hot rows), as the names of classes."""

from collections.abc import Iterable
from numbers import Number
from typing import Any

import numpy as np

from pipelines.errors import UserError
from pipelines.walk import portable


def label_texts(labels: Any, count: int) -> list[str]:
    """A text for each label. One label alone stands for all `count` pictures."""
    if hasattr(labels, "__array__"):
        array = np.asarray(labels)  # also since a table of one-hot rows would give its headings
        labels = array if array.ndim else array[()]
    if isinstance(labels, str | bytes) or not isinstance(labels, Iterable):
        return [label_text(labels, "The label")] * count
    return [label_text(label, f"Label {place}") for place, label in enumerate(labels)]


def label_text(label: Any, title: str) -> str:
    """The class's name. That of a one-hot row is the place of its 1. `title` names the label in messages."""
    is_row = isinstance(label, list) or (
        isinstance(label, tuple) and all(isinstance(part, Number | np.bool_) for part in label)
    )
    if is_row or (hasattr(label, "__array__") and not isinstance(label, np.generic)):
        label = _single_value(np.array(label, object) if is_row else np.asarray(label), title)
    if isinstance(label, bytes):
        try:
            label = label.decode()
        except UnicodeDecodeError as error:
            raise UserError(f"{title} is not UTF-8: {label!r}. Give it as text.") from error
    if isinstance(label, set | dict):
        raise UserError(f"{title} is {label!r}, but a picture has one class. Give a name or a number.")
    if label is None or not _equals_itself(label):
        raise UserError(f"{title} is missing ({label}). Give each picture a label, or leave the picture out.")
    if not (text := portable(str(label).strip())):
        raise UserError(f"{title} is empty. Give each class a name.")
    return text


def _single_value(values: np.ndarray, title: str) -> Any:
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
