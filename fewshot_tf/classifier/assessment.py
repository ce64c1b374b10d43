"""What `fit` tells its user: how good the classifier is, and which examples to look at."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from typing import Any

import numpy as np

from fewshot_tf.classifier.accuracy import accuracy_figures, accuracy_of, accuracy_warnings
from fewshot_tf.classifier.examples import Example
from fewshot_tf.classifier.learning import HeadFit
from fewshot_tf.classifier.settings import LEAST_TO_ESTIMATE
from fewshot_tf.classifier.validation import Trial
from pipelines.errors import some_of

ONE_SHOOT_SHARE = 0.15
# An example is unrepresentative if it is this many deviations less like its class than the others are.
OUTLIER_DEVIATIONS, LEAST_DEVIATION, DEVIATIONS_IN_A_MAD = 3.5, 0.06, 1.4826
MOST_CONFUSIONS = 50


def assess(
    head_fit: HeadFit,
    features: np.ndarray,
    labels: np.ndarray,
    examples: Sequence[Example],
    classes: list[str],
) -> dict[str, Any]:
    """Plain data for JSON. Accuracies are in per cent, and None where too few examples were held out."""
    truth = labels[head_fit.held_out]
    trial = next((trial for trial in head_fit.trials if trial.choice == head_fit.choice), None)
    twins = float(np.mean(np.bincount(head_fit.groups)[head_fit.groups] > 1))
    optimistic = twins >= ONE_SHOOT_SHARE
    estimate = _estimate(trial, truth, classes)
    warnings = _warnings(labels, classes, trial is not None, twins if optimistic else 0)
    if trial:
        warnings += accuracy_warnings(estimate, len(classes), "held-out examples")
    return {
        "classes": len(classes),
        "examples": len(examples),
        "head": head_fit.choice._asdict(),
        **estimate,
        "held_out": len(truth),
        "optimistic": optimistic,
        "confused": _confusions(trial, truth, classes) if trial else [],
        "flagged": _flagged(head_fit, features, labels, examples, classes),
        "tried": [
            {**other.choice._asdict(), "accuracy": _accuracy(other, truth)} for other in head_fit.trials
        ],
        "warnings": warnings,
    }


def _estimate(trial: Trial | None, truth: np.ndarray, classes: list[str]) -> dict[str, Any]:
    if trial is None:
        figures = ("accuracy", "ci95", "interval", "balanced_accuracy", "balanced_interval")
        return {**dict.fromkeys(figures), "weakest": []}
    return accuracy_figures(truth, trial.predicted, classes)


def _accuracy(trial: Trial, truth: np.ndarray) -> float:
    return accuracy_of(int(np.sum(trial.predicted == truth)), len(truth))["accuracy"]


def _confusions(trial: Trial, truth: np.ndarray, classes: list[str]) -> list[dict[str, Any]]:
    mistakes = Counter(
        (min(pair), max(pair)) for pair in zip(truth, trial.predicted, strict=True) if pair[0] != pair[1]
    )
    counts = np.bincount(truth, minlength=len(classes))
    return [
        {"classes": [classes[one], classes[other]], "mistakes": n, "of": int(counts[one] + counts[other])}
        for (one, other), n in mistakes.most_common(MOST_CONFUSIONS)
    ]


def _flagged(
    head_fit: HeadFit,
    features: np.ndarray,
    labels: np.ndarray,
    examples: Sequence[Example],
    classes: list[str],
) -> list[dict[str, Any]]:
    """Each example once, for its weightiest reason; the most doubted first."""
    quality, copies = head_fit.quality, defaultdict(list)
    for place, example in enumerate(examples):
        copies[example.digest].append(labels[place])
    suspects = quality.suspects(labels)
    own_cosines, rival_cosines = _cosines(features, labels, quality.trust, quality.likeliest)
    floor, flagged = _lowest_usual(own_cosines), []
    for place in np.argsort(-quality.wrong, kind="stable"):
        if others := [label for label in copies[examples[place].digest] if label != labels[place]]:
            reason, looks_like = "duplicate", classes[others[0]]
        elif suspects[place] and rival_cosines[place] >= floor:
            reason, looks_like = "mislabelled", classes[quality.likeliest[place]]
        elif suspects[place] or own_cosines[place] < floor:
            reason, looks_like = "unrepresentative", None
        else:
            continue
        flagged.append(
            {
                "path": examples[place].name,
                "label": classes[labels[place]],
                "reason": reason,
                "looks_like": looks_like,
                "doubt": round(float(quality.wrong[place]), 3),
            }
        )
    return flagged


def _cosines(
    features: np.ndarray, labels: np.ndarray, trust: np.ndarray, rivals: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """To the rest of each example's class (NaN where that is under two pictures), and to a rival class."""
    sums = (np.eye(labels.max() + 1)[labels].T * trust) @ features
    own, rival = (
        np.sum(features * directions, axis=1) / np.linalg.norm(directions, axis=1).clip(1e-9)
        for directions in (sums[labels] - trust[:, None] * features, sums[rivals])
    )
    return np.where(np.bincount(labels)[labels] > 2, own, np.nan), rival


def _lowest_usual(cosines: np.ndarray) -> float:
    if np.isnan(cosines).all():
        return -np.inf
    middle = np.nanmedian(cosines)
    deviation = max(DEVIATIONS_IN_A_MAD * np.nanmedian(np.abs(cosines - middle)), LEAST_DEVIATION)
    return float(middle - OUTLIER_DEVIATIONS * deviation)


def _warnings(labels: np.ndarray, classes: list[str], estimated: bool, twins: float) -> list[str]:
    warnings = []
    if not estimated:
        warnings.append(
            f"There are too few pictures to estimate accuracy or calibrate confidence. That takes "
            f"{LEAST_TO_ESTIMATE} in classes that have two or more; five a class is a good start."
        )
    elif singles := [classes[label] for label in np.flatnonzero(np.bincount(labels) == 1)]:
        warnings.append(f"The estimate leaves out the classes that have one picture: {some_of(singles, 5)}.")
    if twins:
        effect = "the estimate and the confidences are" if estimated else "the confidences are"
        warnings.append(
            f"{twins:.0%} of the examples have a near copy in their class, as photos from one shoot do, so "
            f"{effect} probably optimistic. Add photos from other days and places."
        )
    return warnings
