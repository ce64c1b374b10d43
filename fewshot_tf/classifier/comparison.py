"""Two classifiers on the same labelled pictures. All shares are in per cent."""

from typing import Any, NamedTuple

import numpy as np

from fewshot_tf.classifier.data.labels import UNKNOWN, LabelledPicture
from fewshot_tf.classifier.head.accuracy import DEVIATIONS_FOR_95, STRANGER, per_cent, share_of
from fewshot_tf.classifier.scoring import Scores
from pipelines.errors import UserError, some_of

BROKEN, FIXED, STILL_WRONG, STILL_RIGHT = OUTCOMES = ("broken", "fixed", "still wrong", "still right")


class ChangedPicture(NamedTuple):
    labelled: LabelledPicture
    old: str
    new: str
    outcome: str


class PairedScores(NamedTuple):
    figures: dict[str, Any]
    """Plain data for JSON."""
    changed: list[ChangedPicture]
    """In the order of `OUTCOMES`."""


def paired_scores(old: Scores, new: Scores) -> PairedScores:
    """Compare them on the pictures that are new to both.

    If either has one class, both are judged only on telling that class from everything else.
    """
    lone_class = next((scores.classes[0] for scores in (old, new) if scores.is_one_class), None)
    old_rows, new_rows = _common_rows(old, new, keep_strangers=lone_class is not None)
    old_answers, old_right = _judged(old, old_rows, lone_class)
    new_answers, new_right = _judged(new, new_rows, lone_class)
    groups = new.groups[new_rows]

    changed = []
    for place in np.flatnonzero(old_answers != new_answers):
        if old_right[place]:
            outcome = STILL_RIGHT if new_right[place] else BROKEN
        else:
            outcome = FIXED if new_right[place] else STILL_WRONG
        labelled = new.pictures[new_rows[place]]
        changed.append(ChangedPicture(labelled, old_answers[place], new_answers[place], outcome))
    changed.sort(key=lambda change: OUTCOMES.index(change.outcome))
    figures = {
        "pictures": len(new_rows),
        "old": share_of(old_right, groups),
        "new": share_of(new_right, groups),
        "difference": _difference(new_right.astype(int) - old_right, groups),
        "fixed": int(np.sum(new_right & ~old_right)),
        "broken": int(np.sum(old_right & ~new_right)),
        "changed": [
            {
                "path": change.labelled.picture.name,
                "label": change.labelled.label,
                "old": change.old,
                "new": change.new,
                "outcome": change.outcome,
            }
            for change in changed
        ],
        "warnings": _warnings(old, new, lone_class),
    }
    return PairedScores(figures, changed)


def _common_rows(old: Scores, new: Scores, keep_strangers: bool) -> tuple[np.ndarray, np.ndarray]:
    """The rows in each of the pictures that both have scored, and whose class at least one of them has."""
    old_row_of = {(labelled.picture.name, labelled.label): row for row, labelled in enumerate(old.pictures)}
    pairs = []
    for new_row, labelled in enumerate(new.pictures):
        old_row = old_row_of.get((labelled.picture.name, labelled.label))
        if old_row is None:
            continue
        if keep_strangers or old.truth[old_row] != STRANGER or new.truth[new_row] != STRANGER:
            pairs.append((old_row, new_row))
    if not pairs:
        raise UserError(
            "No picture is left to compare them on: each is unreadable, repeats an example of either, or is "
            "of none of their classes. Give labelled pictures that neither has learnt."
        )
    old_rows, new_rows = np.array(pairs).T
    return old_rows, new_rows


def _judged(scores: Scores, rows: np.ndarray, lone_class: str | None) -> tuple[np.ndarray, np.ndarray]:
    """Each picture's answer, and whether it is right."""
    answers = np.array(scores.classes, object)[scores.predicted[rows]]
    if lone_class is None:
        return answers, scores.predicted[rows] == scores.truth[rows]
    answers[~scores.known[rows]] = UNKNOWN
    belongs = np.array([scores.pictures[row].label == lone_class for row in rows])
    return answers, (answers == lone_class) == belongs


def _difference(gains: np.ndarray, groups: np.ndarray) -> dict[str, Any]:
    """The mean of gains of 1, 0 and -1, with Bonett and Price's interval (2012), counting groups.

    It adds one picture that was fixed and one that was broken, so that few changes prove little.
    """
    numbers = np.unique(groups, return_inverse=True)[1]
    sums = np.append(np.bincount(numbers, gains), [1, -1])
    sizes = np.append(np.bincount(numbers), [1, 1])
    middle = sums.sum() / sizes.sum()
    reach = DEVIATIONS_FOR_95 * np.linalg.norm(sums - middle * sizes) / sizes.sum()
    low, high = max(middle - reach, -1), min(middle + reach, 1)
    return {
        "points": per_cent(gains.mean()),
        "interval": [per_cent(low), per_cent(high)],
        "clear": bool(low > 0 or high < 0),
    }


def _warnings(old: Scores, new: Scores, lone_class: str | None) -> list[str]:
    warnings = list(dict.fromkeys([*old.left_out, *new.left_out]))
    if new.is_multi_label:
        return [*warnings, "An answer counts as right if it has exactly the picture's classes."]
    if lone_class is not None:
        return [*warnings, f"An answer counts as right if it tells '{lone_class}' from everything else."]
    unshared = sorted(set(old.classes) ^ set(new.classes))
    if unshared:
        warnings.append(
            f"Only one of the two has the classes {some_of(unshared, 5)}, so the other gets them wrong."
        )
    strangers = {labelled.label for labelled in new.pictures} - {*old.classes, *new.classes, UNKNOWN}
    if strangers:
        warnings.append(
            f"The pictures of {some_of(sorted(strangers), 5)} are left out: neither has the class."
        )
    return warnings
