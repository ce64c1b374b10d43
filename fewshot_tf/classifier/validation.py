"""Choosing the head by cross-validation on the examples alone."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from scipy.sparse.csgraph import connected_components
from scipy.special import softmax

from fewshot_tf.classifier.calibration import calibrated_scale
from fewshot_tf.classifier.heads import HeadChoice, weighted
from fewshot_tf.classifier.label_quality import judge_labels
from fewshot_tf.evaluation.statistics import standard_error
from pipelines.progress import progress_bar

FOLDS, NEVER_HELD_OUT = 5, -1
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


def twin_groups(features: np.ndarray, labels: np.ndarray, twin_cosine: float) -> np.ndarray:
    """A number for each example, shared by the examples of a class that are linked by near copies."""
    groups = np.zeros(len(labels), int)
    for label in range(labels.max() + 1):
        own = features[labels == label]
        groups[labels == label] = groups.max() + 1 + connected_components(own @ own.T > twin_cosine)[1]
    return groups


def assign_folds(labels: np.ndarray, groups: np.ndarray) -> np.ndarray:
    """Each example's fold. Near copies are held out together, and no fold takes a whole class."""
    folds, dealt = np.full(len(labels), NEVER_HELD_OUT), 0
    for label in np.flatnonzero(np.bincount(labels) > 1):
        own = np.flatnonzero(labels == label)
        units = np.unique(groups[own], return_inverse=True)[1]
        if not units.any():
            units = np.arange(len(own))
        folds[own] = (dealt + units) % FOLDS
        dealt += units.max() + 1
    return folds


def cross_validate(
    with_support: WithSupport, labels: np.ndarray, folds: np.ndarray, choices: list[HeadChoice]
) -> list[Trial]:
    held_out = folds != NEVER_HELD_OUT
    scores = np.zeros((len(choices), held_out.sum(), labels.max() + 1), np.float32)
    with progress_bar("Cross-validating", FOLDS * len(choices), "head") as bar:
        for fold in np.unique(folds[held_out]):
            features = with_support(folds != fold)
            kept = features[folds != fold], labels[folds != fold]
            examples = {False: weighted(*kept)}
            if any(choice.robust for choice in choices):
                # Doubted afresh in each fold, so that a held-out label has no say in its own prediction.
                examples[True] = weighted(*kept, judge_labels(*kept).trust)
            for own, choice in zip(scores, choices, strict=True):
                head = choice.fit(examples[choice.robust])
                own[folds[held_out] == fold] = head.scores(features[folds == fold])
                bar.update()
    return [_trial(choice, own, labels[held_out]) for own, choice in zip(scores, choices, strict=True)]


def best_trial(trials: list[Trial]) -> Trial:
    """The first, unless another beats it by a standard error; a few examples make a noisy judge."""
    best = min(trials, key=lambda trial: trial.losses.mean())
    gains = trials[0].losses - best.losses
    return best if gains.mean() > standard_error(gains) else trials[0]


def _trial(choice: HeadChoice, scores: np.ndarray, labels: np.ndarray) -> Trial:
    scale = calibrated_scale(scores.astype(np.float64), labels)
    probabilities = softmax(scores * scale, axis=1)
    losses = np.sum(probabilities**2, axis=1) - 2 * probabilities[np.arange(len(labels)), labels] + 1
    return Trial(choice, scale, scores.argmax(axis=1), probabilities.max(axis=1), losses)
