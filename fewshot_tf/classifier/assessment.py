"""What `fit` tells its user: how good the classifier is, and which examples to look at."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from typing import Any

import numpy as np

from fewshot_tf.classifier.accuracy import accuracy_figures, accuracy_warnings
from fewshot_tf.classifier.examples import Example
from fewshot_tf.classifier.heads import HeadChoice
from fewshot_tf.classifier.learning import HeadFit
from fewshot_tf.classifier.settings import LEAST_TO_ESTIMATE
from fewshot_tf.classifier.validation import Trial
from pipelines.errors import some_of

ONE_SHOOT_SHARE = 0.15
# An example is unrepresentative if it is this many deviations farther from its class than is usual.
OUTLIER_DEVIATIONS, LEAST_DEVIATION, DEVIATIONS_IN_A_MAD = 3.5, 0.15, 1.4826
MOST_CONFUSIONS = 50


def assess(
    head_fit: HeadFit,
    labels: np.ndarray,
    examples: Sequence[Example],
    classes: list[str],
) -> dict[str, Any]:
    """Plain data for JSON. Accuracies are in per cent, and None where too few examples were held out."""
    truth = labels[head_fit.held_out]
    trial = head_fit.trial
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
        "flagged": _flagged(head_fit, labels, examples, classes),
        "tried": [{**trial.choice._asdict(), "accuracy": estimate["accuracy"]}] if trial else [],
        "warnings": warnings,
    }


def unassessed(classes: int, examples: int, head: str, warnings: list[str]) -> dict[str, Any]:
    """`assess`'s data for a classifier that has no classes of examples to tell apart."""
    return {
        **{"classes": classes, "examples": examples, "head": HeadChoice(head, 0.0)._asdict()},
        **_estimate(None, np.zeros(0), []),
        **{
            "held_out": 0,
            "optimistic": False,
            "confused": [],
            "flagged": [],
            "tried": [],
            "warnings": warnings,
        },
    }


def _estimate(trial: Trial | None, truth: np.ndarray, classes: list[str]) -> dict[str, Any]:
    if trial is None:
        figures = ("accuracy", "ci95", "interval", "balanced_accuracy", "balanced_interval")
        return {**dict.fromkeys(figures), "weakest": []}
    return accuracy_figures(truth, trial.predicted, classes)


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
    labels: np.ndarray,
    examples: Sequence[Example],
    classes: list[str],
) -> list[dict[str, Any]]:
    """Each example once, for its weightiest reason; the most doubted first."""
    quality, copies = head_fit.quality, defaultdict(list)
    for place, example in enumerate(examples):
        copies[example.digest].append(labels[place])
    suspects = quality.suspects(labels)
    own, rival = (
        np.log(head_fit.distances[np.arange(len(labels)), to] + 1e-9) for to in (labels, quality.likeliest)
    )
    own[np.bincount(labels)[labels] < 3] = np.nan
    farthest, flagged = _farthest_usual(own[np.isfinite(own)]), []
    for place in np.argsort(-quality.wrong, kind="stable"):
        if others := [label for label in copies[examples[place].digest] if label != labels[place]]:
            reason, looks_like = "duplicate", classes[others[0]]
        elif suspects[place] and rival[place] <= farthest:
            reason, looks_like = "mislabelled", classes[quality.likeliest[place]]
        elif suspects[place] or own[place] > farthest:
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


def _farthest_usual(distances: np.ndarray) -> float:
    if not len(distances):
        return np.inf
    middle = np.median(distances)
    deviation = max(DEVIATIONS_IN_A_MAD * np.median(np.abs(distances - middle)), LEAST_DEVIATION)
    return float(middle + OUTLIER_DEVIATIONS * deviation)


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
