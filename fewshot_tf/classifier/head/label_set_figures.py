"""How well several labels a picture are found: over all classes, and for each. All shares are in per cent.

Every interval is Wilson's, from the number of pictures or groups that the figure rests on. For average
precision those are the class's pictures (Boyd, Eng and Page, 2013).
"""

from collections.abc import Sequence
from typing import NamedTuple, TypedDict

import numpy as np

from fewshot_tf.classifier.head.accuracy import per_cent, wilson_interval
from pipelines.errors import some_of


class ClassFigures(TypedDict):
    """A figure is None if no picture bears on it."""

    pictures: int
    predicted: int
    threshold: float
    average_precision: float | None
    average_precision_interval: list[float] | None
    precision: float | None
    precision_interval: list[float] | None
    recall: float | None
    recall_interval: list[float] | None


class LabelSetFigures(TypedDict):
    """The means are over the classes that some picture has."""

    pictures: int
    mean_average_precision: float
    mean_average_precision_interval: list[float]
    macro_f1: float
    macro_f1_interval: list[float]
    accuracy: float
    """The share of pictures whose classes are all right."""
    interval: list[float]
    per_class: dict[str, ClassFigures]


class Estimate(NamedTuple):
    """Shares from 0 to 1."""

    value: float
    low: float
    high: float


def label_set_figures(
    truth: np.ndarray,
    probabilities: np.ndarray,
    thresholds: np.ndarray,
    classes: Sequence[str],
    groups: np.ndarray,
) -> LabelSetFigures | None:
    """`truth` and `probabilities` are `[pictures, classes]`. It is None if no picture has any class."""
    from sklearn.metrics import average_precision_score  # slow to import

    if not truth.any():
        return None
    present = probabilities >= thresholds
    per_class, average_precisions, f1_scores = {}, [], []
    for number, name in enumerate(classes):
        has_it, is_given = truth[:, number], present[:, number]
        average_precision = recall = precision = None
        if has_it.any():
            score = average_precision_score(has_it, probabilities[:, number])
            average_precision = _estimate(score, groups[has_it])
            recall = _estimate(is_given[has_it].mean(), groups[has_it])
            average_precisions.append(average_precision)
            f1_scores.append(_f1(has_it, is_given, groups))
        if is_given.any():
            precision = _estimate(has_it[is_given].mean(), groups[is_given])
        per_class[name] = ClassFigures(
            pictures=int(has_it.sum()),
            predicted=int(is_given.sum()),
            threshold=round(float(thresholds[number]), 4),
            average_precision=per_cent(average_precision.value) if average_precision else None,
            average_precision_interval=_limits(average_precision) if average_precision else None,
            precision=per_cent(precision.value) if precision else None,
            precision_interval=_limits(precision) if precision else None,
            recall=per_cent(recall.value) if recall else None,
            recall_interval=_limits(recall) if recall else None,
        )
    mean_average_precision, macro_f1 = _mean(average_precisions), _mean(f1_scores)
    accuracy = _estimate((present == truth).all(axis=1).mean(), groups)
    return LabelSetFigures(
        pictures=len(truth),
        mean_average_precision=per_cent(mean_average_precision.value),
        mean_average_precision_interval=_limits(mean_average_precision),
        macro_f1=per_cent(macro_f1.value),
        macro_f1_interval=_limits(macro_f1),
        accuracy=per_cent(accuracy.value),
        interval=_limits(accuracy),
        per_class=per_class,
    )


def label_set_warnings(figures: LabelSetFigures | None, pictures: str) -> list[str]:
    """What the means hide. `pictures` says what the figures were measured on."""
    weak = []
    for name, found in figures["per_class"].items() if figures else ():
        if found["pictures"] and min(found["precision"] or 0, found["recall"] or 0) < 50:
            weak.append(f"'{name}'")
    if not weak:
        return []
    return [
        f"On the {pictures}, these classes are mostly missed or mostly given wrongly: {some_of(weak, 5)}. "
        "Add examples that show each without the classes that usually come with it."
    ]


def _estimate(share: float, groups: np.ndarray) -> Estimate:
    """`groups` are those of the pictures that the share rests on. They count by Kish's effective number."""
    sizes = np.unique(groups, return_counts=True)[1]
    count = float(sizes.sum() ** 2 / np.square(sizes).sum())
    return Estimate(float(share), *wilson_interval(share * count, count))


def _f1(has_it: np.ndarray, is_given: np.ndarray, groups: np.ndarray) -> Estimate:
    """It is 2J / (1 + J), where J is the share that is right of the pictures that have or get the class."""
    either = has_it | is_given
    overlap = _estimate((has_it & is_given)[either].mean(), groups[either])
    return Estimate(*(2 * share / (1 + share) for share in overlap))


def _mean(estimates: list[Estimate]) -> Estimate:
    """Newcombe's interval for a sum: the distances to each one's own limits add in squares."""
    values, lows, highs = np.array(estimates).T
    below = np.linalg.norm(values - lows) / len(values)
    above = np.linalg.norm(highs - values) / len(values)
    return Estimate(values.mean(), values.mean() - below, values.mean() + above)


def _limits(estimate: Estimate) -> list[float]:
    return [per_cent(estimate.low), per_cent(estimate.high)]
