"""The answer for one picture."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from fewshot_tf.classifier.examples import Example
from fewshot_tf.classifier.familiarity import UNKNOWN

RUNNERS_UP = 3


@dataclass(frozen=True)
class Prediction:
    """Printed, it reads like `apple (93%)`. A picture that could not be read has only `path` and `error`."""

    path: str
    """The file, or `<picture N>` for the Nth picture of a list."""
    label: str | None = None
    """A class, or "unknown"."""
    confidence: float | None = None
    """The probability of the likeliest class, given that the picture shows one of the classes."""
    known: bool = False
    familiarity: float | None = None
    """How much the picture resembles that class. Pictures of something else score near 0."""
    runners_up: tuple[tuple[str, float], ...] = ()
    """The likeliest classes other than `label`, with their probabilities."""
    nearest_example: str | None = None
    nearest_label: str | None = None
    error: str | None = None

    def __str__(self) -> str:
        if self.error:
            return f"unreadable ({self.error})"
        return f"{self.label} ({self.confidence:.0%})" if self.known else UNKNOWN


class Answer(NamedTuple):
    """A prediction with what a gallery shows beside it."""

    prediction: Prediction
    pixels: np.ndarray | None = None
    nearest: Example | None = None


def shown_labels(labels: Iterable[str]) -> list[str]:
    """The labels as answers spell them. A user's class called "unknown" must differ from no class."""
    labels, own = list(labels), UNKNOWN
    while own in labels:
        own += " (class)"
    return [own if label == UNKNOWN else label for label in labels]
