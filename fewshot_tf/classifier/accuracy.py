"""Accuracies with their intervals, over all pictures and class by class."""

import functools
from collections import Counter
from collections.abc import Sequence
from typing import Any

import numpy as np

from pipelines.errors import some_of

MOST_WEAK_CLASSES, CONFIDENCE_BINS = 50, 10


@functools.lru_cache(4096)
def wilson_interval(right: int, count: int) -> tuple[float, float]:
    """A share's 95% interval, which stays honest when every answer is right."""
    from scipy.stats import binomtest  # slow to import, and predicting does not need it

    low, high = binomtest(right, count).proportion_ci(method="wilson")
    return float(low), float(high)


def accuracy_of(right: int, count: int) -> dict[str, Any]:
    """In per cent, with the interval and its half width."""
    low, high = wilson_interval(right, count)
    return {
        "accuracy": round(100 * right / count, 2),
        "ci95": round(50 * (high - low), 2),
        "interval": [round(100 * low, 2), round(100 * high, 2)],
    }


def accuracy_figures(truth: np.ndarray, predicted: np.ndarray, classes: Sequence[str]) -> dict[str, Any]:
    """The accuracy, the mean of the classes' accuracies, and the classes with mistakes, the worst first."""
    counts, rights = np.bincount(truth), np.bincount(truth, truth == predicted).astype(int)
    present = np.flatnonzero(counts)
    recalls = rights[present] / counts[present]
    # Newcombe's interval for a sum of shares: the distances to their own limits add in squares.
    limits = np.array([wilson_interval(int(rights[label]), int(counts[label])) for label in present])
    below, above = np.linalg.norm(limits - recalls[:, None], axis=0) / len(present)
    balanced = float(recalls.mean())
    weak = [label for label in present[np.argsort(recalls, kind="stable")] if rights[label] < counts[label]]
    return {
        **accuracy_of(int(rights.sum()), len(truth)),
        "balanced_accuracy": round(100 * balanced, 2),
        "balanced_interval": [round(100 * float(limit), 2) for limit in (balanced - below, balanced + above)],
        "weakest": [
            {
                "class": classes[label],
                "right": int(rights[label]),
                "of": int(counts[label]),
                **accuracy_of(int(rights[label]), int(counts[label])),
                "taken_for": classes[_commonest(predicted[(truth == label) & (predicted != label)])],
            }
            for label in weak[:MOST_WEAK_CLASSES]
        ],
    }


def class_figures(truth: np.ndarray, predicted: np.ndarray, classes: Sequence[str]) -> dict[str, Any]:
    """Each class's precision and recall, which are None without a picture, and the confusion matrix."""
    confusion = np.zeros((len(classes), len(classes)), int)
    np.add.at(confusion, (truth, predicted), 1)

    def share(name: str, right: int, count: int) -> dict[str, Any]:
        figures = accuracy_of(right, count) if count else {}
        return {name: figures.get("accuracy"), f"{name}_interval": figures.get("interval")}

    counts = np.stack([confusion.diagonal(), confusion.sum(axis=1), confusion.sum(axis=0)], axis=1).tolist()
    per_class = {
        name: {
            "pictures": own,
            "predicted": taken,
            **share("precision", right, taken),
            **share("recall", right, own),
        }
        for name, (right, own, taken) in zip(classes, counts, strict=True)
    }
    return {"per_class": per_class, "confusion": confusion.tolist()}


def calibration_figures(confidences: np.ndarray, right: np.ndarray) -> dict[str, Any]:
    """The accuracy in each tenth of confidence, and its mean gap from the confidence (Guo et al., 2017)."""
    bins = np.minimum((confidences * CONFIDENCE_BINS).astype(int), CONFIDENCE_BINS - 1)
    return {
        "error": round(float(100 * np.abs(np.bincount(bins, confidences - right)).sum() / len(right)), 2),
        "bins": [
            {
                "range": [100 * edge // CONFIDENCE_BINS for edge in (number, number + 1)],
                "pictures": int(np.sum(bins == number)),
                "confidence": round(100 * float(confidences[bins == number].mean()), 2),
                **accuracy_of(int(right[bins == number].sum()), int(np.sum(bins == number))),
            }
            for number in np.unique(bins).tolist()
        ],
    }


def accuracy_warnings(figures: dict[str, Any], classes: int, pictures: str) -> list[str]:
    """What the plain accuracy hides. `pictures` says what the figures were measured on."""
    warnings = []
    missed = [one for one in figures["weakest"] if 2 * one["right"] < one["of"]]
    if named := [f"'{one['class']}' ({one['right']} of {one['of']} right)" for one in missed]:
        subject = "this class is" if len(named) == 1 else "these classes are"
        warnings.append(
            f"On the {pictures}, {subject} mostly missed: {some_of(named, 5)}. Add examples, and check "
            "that the difference can be seen in the pictures."
        )
    chance, balanced = round(100 / classes, 2), figures["balanced_accuracy"]
    if figures["balanced_interval"][0] <= chance:
        warnings.append(
            f"On the {pictures}, the classifier {'is' if balanced <= chance else 'may be'} no better than "
            f"guessing: its balanced accuracy is {balanced:.1f}%, and guessing gets {chance:.1f}%. "
            "Check the labels, and add examples."
        )
    return warnings


def _commonest(labels: np.ndarray) -> int:
    return Counter(labels.tolist()).most_common(1)[0][0]
