"""Accuracies with their intervals, over all pictures and class by class. All are in per cent."""

import math
from collections import Counter
from collections.abc import Sequence
from typing import TypedDict

import numpy as np

from pipelines.errors import some_of

STRANGER = -1
"""The class number of a picture that is of none of the classes."""
MOST_WEAK_CLASSES = 50
DEVIATIONS_FOR_95 = 1.959964


class Share(TypedDict):
    accuracy: float
    ci95: float
    """Half the interval's width."""
    interval: list[float]


WeakClass = TypedDict(
    "WeakClass",
    {
        "class": str,
        "right": int,
        "of": int,
        "accuracy": float,
        "ci95": float,
        "interval": list[float],
        "taken_for": str,
    },
)


class Accuracies(TypedDict):
    """The figures are None where too few pictures could be scored."""

    accuracy: float | None
    ci95: float | None
    interval: list[float] | None
    balanced_accuracy: float | None
    """The mean of the classes' own accuracies."""
    balanced_interval: list[float] | None
    weakest: list[WeakClass]
    """The classes with mistakes, the worst first."""


def no_accuracies() -> Accuracies:
    return Accuracies(
        accuracy=None, ci95=None, interval=None, balanced_accuracy=None, balanced_interval=None, weakest=[]
    )


def wilson_interval(right: float, count: float) -> tuple[float, float]:
    """A share's 95% interval, which stays honest when every answer is right.

    It is written out because SciPy's takes whole counts only, and groups make them fractions.
    """
    square = DEVIATIONS_FOR_95**2
    middle = (right + square / 2) / (count + square)
    reach = (
        DEVIATIONS_FOR_95 * math.sqrt(max(right * (count - right), 0) / count + square / 4) / (count + square)
    )
    return max(middle - reach, 0.0), min(middle + reach, 1.0)


def share_of(hits: np.ndarray, groups: np.ndarray | None = None) -> Share:
    """The share of `hits` that are true. With `groups`, the interval counts those, and not the pictures."""
    low, high = _interval(hits, groups)
    return Share(
        accuracy=per_cent(hits.mean()),
        ci95=per_cent((high - low) / 2),
        interval=[per_cent(low), per_cent(high)],
    )


def effective_count(groups: np.ndarray) -> float:
    """Kish's number: what these pictures are worth, were a group's all right or all wrong."""
    sizes = np.unique(groups, return_counts=True)[1]
    return float(sizes.sum() ** 2 / np.square(sizes).sum())


def per_cent(share: float) -> float:
    return round(100 * float(share), 2)


def accuracy_figures(
    truth: np.ndarray, predicted: np.ndarray, classes: Sequence[str], groups: np.ndarray | None = None
) -> Accuracies:
    """`truth` and `predicted` are places in `classes`. `groups` are as for `share_of`."""
    groups = np.arange(len(truth)) if groups is None else groups
    hits = truth == predicted
    recalls, limits, weak_classes = [], [], []
    for label in np.unique(truth):
        rows = np.flatnonzero(truth == label)
        recalls.append(hits[rows].mean())
        limits.append(_interval(hits[rows], groups[rows]))
        mistakes = Counter(predicted[rows[~hits[rows]]].tolist())
        if mistakes:
            weak_class: WeakClass = {
                "class": classes[label],
                "right": int(hits[rows].sum()),
                "of": len(rows),
                **share_of(hits[rows], groups[rows]),
                "taken_for": classes[mistakes.most_common(1)[0][0]],
            }
            weak_classes.append(weak_class)
    # Newcombe's interval for a sum of shares: the distances to their own limits add in squares.
    below, above = np.linalg.norm(np.array(limits) - np.array(recalls)[:, None], axis=0) / len(recalls)
    balanced = float(np.mean(recalls))
    weak_classes.sort(key=lambda weak_class: weak_class["accuracy"])
    overall = share_of(hits, groups)
    return Accuracies(
        accuracy=overall["accuracy"],
        ci95=overall["ci95"],
        interval=overall["interval"],
        balanced_accuracy=per_cent(balanced),
        balanced_interval=[per_cent(balanced - below), per_cent(balanced + above)],
        weakest=weak_classes[:MOST_WEAK_CLASSES],
    )


def accuracy_warnings(figures: Accuracies, class_count: int, pictures: str) -> list[str]:
    """What the plain accuracy hides. `pictures` says what the figures were measured on."""
    warnings = []
    missed = [
        f"'{weak['class']}' ({weak['right']} of {weak['of']} right)"
        for weak in figures["weakest"]
        if 2 * weak["right"] < weak["of"]
    ]
    if missed:
        subject = "this class is" if len(missed) == 1 else "these classes are"
        warnings.append(
            f"On the {pictures}, {subject} mostly missed: {some_of(missed, 5)}. Add examples, and check "
            "that the difference can be seen in the pictures."
        )
    chance = per_cent(1 / class_count)
    balanced, interval = figures["balanced_accuracy"], figures["balanced_interval"]
    if balanced is not None and interval and interval[0] <= chance:
        warnings.append(
            f"On the {pictures}, the classifier {'is' if balanced <= chance else 'may be'} no better than "
            f"guessing: its balanced accuracy is {balanced:.1f}%, and guessing gets {chance:.1f}%. "
            "Check the labels, and add examples."
        )
    return warnings


def _interval(hits: np.ndarray, groups: np.ndarray | None) -> tuple[float, float]:
    count = len(hits) if groups is None else effective_count(groups)
    return wilson_interval(float(hits.mean()) * count, count)
