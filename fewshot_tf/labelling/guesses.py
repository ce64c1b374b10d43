"""What a classifier makes of a heap's pictures, and the suggestions that follow."""

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from fewshot_tf.classifier.familiarity import DEFAULT_STRICTNESS
from fewshot_tf.labelling.heap import HeapPicture
from fewshot_tf.labelling.selection import pick

if TYPE_CHECKING:
    from fewshot_tf.classifier.fitted import Fitted

NUMBERS_AT_ONCE = 2**20  # so that deciding's intermediate arrays stay in the processor's cache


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
    guesses: dict[HeapPicture, Guess] = {}
    step = max(1, NUMBERS_AT_ONCE // fitted.encoder.model.dim)
    for start in range(0, len(pictures), step):
        some = pictures[start : start + step]
        decision = fitted.decide(np.array([picture.features for picture in some]), DEFAULT_STRICTNESS)
        shares = np.pad(decision.probabilities, [(0, 0), (0, 1)])  # a lone class has no runner-up
        runner_up, top = np.partition(shares, -2, axis=1)[:, -2:].T
        labels = [fitted.own_classes[number] for number in np.asarray(decision.likeliest)]
        columns = (top, decision.known, decision.familiarities, top - runner_up)
        guesses.update(zip(some, map(Guess, labels, *(np.asarray(c).tolist() for c in columns)), strict=True))
    return guesses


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
