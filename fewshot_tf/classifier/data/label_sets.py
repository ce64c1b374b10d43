"""Several classes a picture, or none. They are one text, as `miner;rust`, which is empty for none."""

from collections.abc import Iterable, Sequence

import numpy as np

from pipelines.errors import UserError

JOINER = ";"


def classes_in(label: str) -> list[str]:
    return [name.strip() for name in label.split(JOINER) if name.strip()]


def label_of(classes: Iterable[str]) -> str:
    """The same text for the same classes, in whatever order they come."""
    return JOINER.join(sorted({name for text in classes for name in classes_in(text)}))


def with_class_renamed(label: str, old: str, new: str | None) -> str:
    """None takes the class out."""
    return label_of((new or "") if name == old else name for name in classes_in(label))


def marks_of(labels: Iterable[str], classes: Sequence[str]) -> np.ndarray:
    """Whether each label holds each of these classes, bool `[labels, classes]`."""
    held = [set(classes_in(label)) for label in labels]
    marks = [[name in names for name in classes] for names in held]
    return np.array(marks, bool).reshape(len(held), len(classes))


def check_label_sets(labels: Iterable[str]) -> None:
    if len(set(labels)) < 2:
        raise UserError(
            "All the examples have the same classes, so there is nothing to tell apart. Add pictures that "
            "have other classes, or none."
        )
