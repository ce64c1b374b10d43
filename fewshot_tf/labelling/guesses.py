"""What a classifier makes of a heap's pictures, and the suggestions that follow."""

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from fewshot_tf.classifier.familiarity import DEFAULT_STRICTNESS
from fewshot_tf.labelling.heap import HeapPicture
from fewshot_tf.labelling.selection import pick

if TYPE_CHECKING:
    from fewshot_tf.classifier.fitted import Fitted


class Guess(NamedTuple):
    label: str
    """The likeliest class, as the user spelt it."""
    confidence: float
    known: bool
    familiarity: float
    margin: float
    """By how much its probability beats the runner-up's."""

    @property
    def doubt(self) -> float:
        """An unfamiliar picture may be of a new class, however clearly it prefers one of the old."""
        return 1 - self.margin if self.known else 1.0


Guesses = Mapping[HeapPicture, Guess]


def guess(fitted: "Fitted", pictures: Sequence[HeapPicture]) -> dict[HeapPicture, Guess]:
    if not pictures:
        return {}
    shares, familiarities = fitted.decide_many([picture.features for picture in pictures])
    labels = [fitted.own_classes[number] for number in shares.argmax(axis=1)]
    # A lone class has no runner-up.
    runner_up, top = np.partition(np.pad(shares, [(0, 0), (0, 1)]), -2, axis=1)[:, -2:].T
    known = familiarities >= fitted.rule.spread.threshold(DEFAULT_STRICTNESS)
    columns = (column.tolist() for column in (top, known, familiarities, top - runner_up))
    return dict(zip(pictures, map(Guess, labels, *columns), strict=True))


def suggestions(
    unlabelled: Sequence[HeapPicture], labelled: Sequence[np.ndarray], guesses: Guesses, count: int
) -> list[HeapPicture]:
    """Of embedded pictures. `labelled` holds the directions of those that need no label."""
    doubts = np.array([guesses[picture].doubt if picture in guesses else 1.0 for picture in unlabelled])
    places = pick([picture.direction for picture in unlabelled], labelled, doubts, count)
    return [unlabelled[place] for place in places]


def reason_for(own: Guess | None) -> str:
    """Why a picture is suggested."""
    if own and not own.known:
        return "may be a new class"
    return "the classifier is unsure" if own and own.margin < 0.5 else "stands for others like it"
