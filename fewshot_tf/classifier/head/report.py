"""What a fit tells its user: how good the classifier is, and which examples to look at.

The report only describes. Nothing that the classifier does depends on it.
"""

from collections import Counter, defaultdict
from typing import TYPE_CHECKING, Any, NotRequired, TypedDict

import numpy as np

from fewshot_tf.classifier.data.examples import ExampleSet
from fewshot_tf.classifier.features.layout import FeatureLayout
from fewshot_tf.classifier.head.accuracy import Accuracies, accuracy_figures, accuracy_warnings, no_accuracies
from fewshot_tf.classifier.head.heads import LEAST_TO_ESTIMATE, Head
from fewshot_tf.classifier.head.label_set_figures import LabelSetFigures
from pipelines.errors import some_of

if TYPE_CHECKING:
    from fewshot_tf.classifier.head.linear import LinearFit

# An example is unrepresentative if it is this many deviations farther from its class than is usual.
OUTLIER_DEVIATIONS = 3.5
LEAST_DEVIATION = 0.15
DEVIATIONS_IN_A_MAD = 1.4826
MOST_CONFUSIONS = 50


class Confusion(TypedDict):
    classes: list[str]
    mistakes: int
    of: int


class FlaggedExample(TypedDict):
    path: str
    label: str
    reason: str
    """Either "duplicate", "mislabelled" or "unrepresentative"."""
    looks_like: str | None
    doubt: float
    """The probability that its label is wrong."""


class FineTuning(TypedDict):
    kept: bool
    held_out: int
    before: float
    after: float


class FitReport(Accuracies):
    """Plain data for JSON. Its accuracies are the estimate, from the examples that were held out in turn."""

    backbone: str
    size: int
    tiles: list[int]
    attention: bool
    embedded: int
    """How many examples were not in the cache."""
    classes: int
    examples: int
    head: dict[str, Any]
    """The fields of its `HeadChoice`."""
    blocks: dict[str, float]
    """The weight of each block of the features, the greatest first."""
    name_weight: float | None
    held_out: int
    groups: int
    """How many groups the held-out examples form. The intervals count these."""
    found_groups: str
    """A sentence on the groups that were found among the pictures last given. It is empty if none were."""
    optimistic: bool
    confused: list[Confusion]
    flagged: list[FlaggedExample]
    splits: dict[str, int] | None
    test: dict[str, Any] | None
    warnings: list[str]
    finetune: NotRequired[FineTuning]
    multi_label: NotRequired[LabelSetFigures | None]
    """The estimate of a classifier of several labels. Its `test` has the same form."""


def plain_report(head: Head, examples: ExampleSet, layout: FeatureLayout, warnings: list[str]) -> FitReport:
    """What can be said of any classifier, with no estimate."""
    unused = [
        f"The run's {name} reads whole episodes, so the classifier leaves it out."
        for name in layout.unused_adapters
    ]
    weights = sorted(zip(head.choice.weights, layout.blocks, strict=False), key=lambda pair: -pair[0])
    return {
        "backbone": layout.backbone,
        "size": layout.size,
        "tiles": list(layout.grid),
        "attention": bool(layout.adapter and layout.adapter.attention),
        "embedded": 0,
        "classes": head.class_count,
        "examples": len(examples),
        "head": head.choice._asdict(),
        "blocks": {block.name: round(weight, 3) for weight, block in weights},
        "name_weight": None,
        **no_accuracies(),
        "held_out": 0,
        "groups": 0,
        "found_groups": "",
        "optimistic": False,
        "confused": [],
        "flagged": [],
        "splits": None,
        "test": None,
        "warnings": warnings + unused,
    }


def linear_report(
    fit: "LinearFit", examples: ExampleSet, layout: FeatureLayout, classes: list[str], has_names: bool
) -> FitReport:
    """The report on a head of one class a picture. `classes` are spelt as answers spell them."""
    labels = examples.label_numbers()
    report = plain_report(fit.head, examples, layout, _warnings(fit, labels, classes))
    report["name_weight"] = round(fit.name_weight, 3) if has_names else None
    report["held_out"] = int(fit.judges.sum())
    groups = fit.holdout.groups[fit.judges]
    report["groups"] = len(np.unique(groups))
    report["optimistic"] = fit.holdout.are_twins_common
    report["flagged"] = _flagged(fit, examples, labels, classes)
    if fit.estimate:
        truth = labels[fit.judges]
        figures = accuracy_figures(truth, fit.estimate.predicted, classes, groups)
        report.update(figures)  # type: ignore[typeddict-item]
        report["confused"] = _confusions(truth, fit.estimate.predicted, classes)
        report["warnings"] += accuracy_warnings(figures, len(classes), "held-out examples")
    return report


def _warnings(fit: "LinearFit", labels: np.ndarray, classes: list[str]) -> list[str]:
    warnings = []
    held_out_counts = np.bincount(labels, fit.holdout.can_hold_out)
    left_out = [classes[label] for label in np.flatnonzero(held_out_counts == 0)]
    if not fit.estimate:
        warnings.append(
            f"There are too few pictures to estimate accuracy or calibrate confidence. That takes "
            f"{LEAST_TO_ESTIMATE}, in classes that have two or more pictures of different groups; "
            "five a class is a good start."
        )
    elif left_out:
        warnings.append(
            f"The estimate leaves out the classes that have one picture or group: {some_of(left_out, 5)}."
        )
    if fit.holdout.are_twins_common:
        twin_share = fit.holdout.has_twin.mean()
        effect = "the estimate and the confidences" if fit.estimate else "the confidences"
        warnings.append(
            f"{twin_share:.0%} of the examples have a near copy in their class, as photos from one shoot do. "
            f"The most alike were held out together, but {effect} may still be optimistic. Add photos from "
            "other days and places."
        )
    return warnings


def _confusions(truth: np.ndarray, predicted: np.ndarray, classes: list[str]) -> list[Confusion]:
    pairs = np.sort(np.stack([truth, predicted], axis=1)[truth != predicted], axis=1)
    mistakes = Counter((first, second) for first, second in pairs.tolist())
    sizes = np.bincount(truth, minlength=len(classes))
    return [
        Confusion(
            classes=[classes[first], classes[second]], mistakes=count, of=int(sizes[first] + sizes[second])
        )
        for (first, second), count in mistakes.most_common(MOST_CONFUSIONS)
    ]


def _flagged(
    fit: "LinearFit", examples: ExampleSet, labels: np.ndarray, classes: list[str]
) -> list[FlaggedExample]:
    """Each doubtful example once, for its weightiest reason. The most doubted comes first."""
    quality = fit.quality
    labels_by_digest = defaultdict(list)
    for digest, label in zip(examples.digests, labels, strict=True):
        labels_by_digest[digest].append(label)
    everyone = np.arange(len(labels))
    to_label = np.log(fit.distances[everyone, labels] + 1e-9)
    to_likeliest = np.log(fit.distances[everyone, quality.likeliest] + 1e-9)
    to_label[np.isinf(to_label) | (np.bincount(labels)[labels] < 3)] = np.nan
    farthest_usual = _farthest_usual(to_label[np.isfinite(to_label)])

    flagged = []
    for row in np.argsort(-quality.wrong, kind="stable"):
        other_labels = [label for label in labels_by_digest[examples.digests[row]] if label != labels[row]]
        if other_labels:
            reason, looks_like = "duplicate", classes[other_labels[0]]
        elif quality.is_suspect[row] and to_likeliest[row] <= farthest_usual:
            reason, looks_like = "mislabelled", classes[quality.likeliest[row]]
        elif quality.is_suspect[row] or to_label[row] > farthest_usual:
            reason, looks_like = "unrepresentative", None
        else:
            continue
        flagged.append(
            FlaggedExample(
                path=examples.names[row],
                label=classes[labels[row]],
                reason=reason,
                looks_like=looks_like,
                doubt=round(float(quality.wrong[row]), 3),
            )
        )
    return flagged


def _farthest_usual(log_distances: np.ndarray) -> float:
    if not len(log_distances):
        return np.inf
    middle = np.median(log_distances)
    deviation = max(DEVIATIONS_IN_A_MAD * np.median(np.abs(log_distances - middle)), LEAST_DEVIATION)
    return float(middle + OUTLIER_DEVIATIONS * deviation)
