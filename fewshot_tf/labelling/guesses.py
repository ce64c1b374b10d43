"""What a classifier makes of a heap's pictures, and the suggestions that follow."""

import functools
import itertools
from collections.abc import Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import NamedTuple

import numpy as np

from fewshot_tf.classifier import Classifier
from fewshot_tf.labelling.heap import HeapPicture
from fewshot_tf.labelling.selection import pick
from pipelines.workers import usable_cores

ROWS_A_THREAD = 600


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


def guess(classifier: Classifier, pictures: Sequence[HeapPicture]) -> dict[HeapPicture, Guess]:
    """Those that are not embedded get none."""
    rows = {picture: picture.features for picture in pictures if picture.features is not None}
    features = list(rows.values())
    parts = [features[start : start + ROWS_A_THREAD] for start in range(0, len(features), ROWS_A_THREAD)]
    # A person is waiting. NumPy's own threads would share only the products, and then spin.
    with ThreadPoolExecutor(usable_cores()) as pool:
        guesses = pool.map(functools.partial(guesses_for, classifier), parts)
        return dict(zip(rows, itertools.chain.from_iterable(guesses), strict=True))


def guesses_for(classifier: Classifier, features: Sequence[np.ndarray]) -> list[Guess]:
    decision = classifier.decide(features)
    padded = np.pad(decision.probabilities, [(0, 0), (0, 1)])  # a lone class has no runner-up
    runner_up, top = np.partition(padded, -2, axis=1)[:, -2:].T
    classes = classifier.labels
    labels = [classes[number] for number in decision.likeliest]
    columns = [top, decision.known, decision.familiarities, top - runner_up]
    return [Guess(*values) for values in zip(labels, *(column.tolist() for column in columns), strict=True)]


def suggestions(
    unlabelled: Sequence[HeapPicture], labelled: Sequence[np.ndarray], guesses: Guesses, count: int
) -> list[HeapPicture]:
    """Of embedded pictures. `labelled` holds the directions of those that need no label."""
    doubts = np.array([guesses[picture].doubt if picture in guesses else 1.0 for picture in unlabelled])
    places = pick([picture.direction for picture in unlabelled], labelled, doubts, count)
    return [unlabelled[place] for place in places]


def reason_for(guessed: Guess | None) -> str:
    """Why a picture is suggested."""
    if guessed and not guessed.known:
        return "may be a new class"
    return "the classifier is unsure" if guessed and guessed.margin < 0.5 else "stands for others like it"
