"""Holding examples out: which go together, and how well a head does on them."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from scipy.sparse.csgraph import connected_components
from scipy.special import softmax

from fewshot_tf.classifier.calibration import calibrated_scale
from fewshot_tf.classifier.heads import HeadChoice
from fewshot_tf.evaluation.statistics import standard_error

FOLDS, NEVER_HELD_OUT = 5, -1
# Near copies are this much closer, in squared distance, than pictures of two classes usually are.
TWIN_SHARE = 0.15
MOST_TO_WEIGH, MOST_OF_A_CLASS = 600, 30
WithSupport = Callable[[np.ndarray], np.ndarray]
"""Every example's features, given a mask of those that are learnt from."""


class Trial(NamedTuple):
    """How a head did on the examples that were held out."""

    choice: HeadChoice
    scale: float
    predicted: np.ndarray
    confidences: np.ndarray
    losses: np.ndarray
    """Brier's, which a wrong label cannot blow up."""


def class_rows(labels: np.ndarray) -> list[np.ndarray]:
    return np.split(np.argsort(labels, kind="stable"), np.cumsum(np.bincount(labels))[:-1])


def twin_groups(centred: np.ndarray, labels: np.ndarray) -> np.ndarray:
    """A number for each example, shared by the examples of a class that are linked by near copies."""
    squares, by_class = np.einsum("nd,nd->n", centred, centred), class_rows(labels)
    # Sums over all pairs, less those within classes. With one class, its own pairs are all there is.
    total, pairs = 2.0 * len(labels) * squares.sum(), len(labels) ** 2
    for rows in by_class if len(by_class) > 1 else ():
        total -= 2 * (len(rows) * squares[rows].sum() - np.square(centred[rows].sum(axis=0)).sum())
        pairs -= len(rows) ** 2
    groups, count = np.zeros(len(labels), int), 0
    for rows in by_class:
        distances = squares[rows, None] + squares[rows] - 2 * centred[rows] @ centred[rows].T
        found, numbers = connected_components(distances <= TWIN_SHARE * total / pairs)
        groups[rows], count = count + numbers, count + found
    return groups


def held_out_units(labels: np.ndarray, groups: np.ndarray) -> np.ndarray:
    """What is held out together: near copies, unless that would leave under half of their class."""
    is_most = 2 * np.bincount(groups)[groups] > np.bincount(labels)[labels] + 1
    is_most |= np.bincount(groups)[groups] == np.bincount(labels)[labels]
    return np.unique(np.where(is_most, len(labels) + np.arange(len(labels)), groups), return_inverse=True)[1]


def assign_folds(labels: np.ndarray, units: np.ndarray) -> np.ndarray:
    """Each example's fold. No fold takes a whole class."""
    folds, dealt = np.full(len(labels), NEVER_HELD_OUT), 0
    for rows in class_rows(labels):
        if (own := np.unique(units[rows], return_inverse=True)[1]).any():
            folds[rows] = (dealt + own) % FOLDS
            dealt += own.max() + 1
    return folds


def independent_sample(labels: np.ndarray, units: np.ndarray) -> np.ndarray:
    """The rows of a bounded sample with one example of each unit, from classes that have several."""
    random, sample = np.random.default_rng(0), list[int]()
    firsts = [rows[np.unique(units[rows], return_index=True)[1]] for rows in class_rows(labels)]
    each = max(MOST_OF_A_CLASS, MOST_TO_WEIGH // len(firsts))
    for label in random.permutation(len(firsts)):
        if 1 < len(rows := random.permutation(firsts[label])[:each]) <= MOST_TO_WEIGH - len(sample):
            sample.extend(rows)
    return np.sort(np.array(sample, int))


def best_trial(trials: list[Trial]) -> Trial:
    """The first, unless another beats it by a standard error; a few examples make a noisy judge."""
    best = min(trials, key=lambda trial: trial.losses.mean())
    return best if beats(best.losses, trials[0].losses) else trials[0]


def beats(losses: np.ndarray, usual: np.ndarray) -> bool:
    gains = usual - losses
    return len(gains) > 1 and bool(gains.mean() > standard_error(gains))


def trial_of(choice: HeadChoice, scores: np.ndarray, labels: np.ndarray) -> Trial:
    scale = calibrated_scale(scores, labels)
    probabilities = softmax(scores * np.float32(scale), axis=1)
    losses = np.sum(probabilities**2, axis=1) - 2 * probabilities[np.arange(len(labels)), labels] + 1
    return Trial(choice, scale, scores.argmax(axis=1), probabilities.max(axis=1), losses)
