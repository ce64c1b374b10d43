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
    """What `Classifier.predict` says of one picture. Printed, it reads like `apple (93%)`.

    Args:
        path: the file, or `<picture N>` for the Nth picture of a list.
        label: a class, or "unknown".
        confidence: the probability of the likeliest class, given that the picture shows one of the classes.
        known: whether it seems to show one of them.
        familiarity: how much it resembles that class. Pictures of something else score near 0.
        runners_up: the likeliest classes other than `label`, with their probabilities.
        nearest_example: the name of the example that it most resembles.
        nearest_label: that example's class.
        error: why it could not be read. It then has only `path` besides.

    Examples:
        >>> from fewshot_tf import Prediction
        >>> print(Prediction("new.jpg", "apple", confidence=0.93, known=True))
        apple (93%)
    """

    path: str
    label: str | None = None
    confidence: float | None = None
    known: bool = False
    familiarity: float | None = None
    runners_up: tuple[tuple[str, float], ...] = ()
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
    likeliest: int = -1
    """The number of the likeliest class, even for a picture that is called unknown."""


def shown_labels(labels: Iterable[str]) -> list[str]:
    """The labels as answers spell them. A user's class called "unknown" must differ from no class."""
    labels, own = list(labels), UNKNOWN
    while own in labels:
        own += " (class)"
    return [own if label == UNKNOWN else label for label in labels]
