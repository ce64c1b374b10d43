"""Holding examples out: which go together, and how a head's scores do on them."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from scipy.cluster.hierarchy import fcluster, linkage
from scipy.optimize import minimize_scalar
from scipy.spatial.distance import squareform
from scipy.special import softmax

from fewshot_tf.classifier.data.groups import group_numbers, joined
from fewshot_tf.evaluation.statistics import standard_error

FOLDS = 5
NEVER_HELD_OUT = -1
# Twins are this much closer, in squared distance, than pictures of two classes usually are.
TWIN_SHARE = 0.15
# With this share of twins, the examples seem to come from a few shoots.
ONE_SHOOT_SHARE = 0.15
MOST_IN_UNSEEN_SHOOT = 10
MOST_SAMPLED = 600
MOST_SAMPLED_OF_A_CLASS = 30
MOST_SCORES = 2**20
LEAST_AND_MOST_SHARPNESS = (0.05, 50.0)


class Holdout(NamedTuple):
    """How the examples are held out. Each field has an entry for each example."""

    groups: np.ndarray
    """A number that the examples share which are held out together."""
    folds: np.ndarray
    """`NEVER_HELD_OUT` where holding the example out would leave nothing of its class."""
    shares: np.ndarray
    """One over the number of examples that have its group's name."""
    has_twin: np.ndarray
    """Whether its class has an example with nearly the same features, which no group's name accounts for."""

    @property
    def can_hold_out(self) -> np.ndarray:
        return self.folds != NEVER_HELD_OUT

    @property
    def are_twins_common(self) -> bool:
        return _are_twins_common(self.has_twin)


class HeldOutScores(NamedTuple):
    """How a head did on the examples that were held out."""

    scale: float
    """The factor that calibrates its scores."""
    predicted: np.ndarray
    confidences: np.ndarray
    losses: np.ndarray
    """Brier's, which a wrong label cannot blow up."""

    @classmethod
    def of(cls, scores: np.ndarray, labels: np.ndarray) -> "HeldOutScores":
        scale = calibrated_scale(scores, labels)
        probabilities = softmax(scores * np.float32(scale), axis=1)
        of_label = probabilities[np.arange(len(labels)), labels]
        losses = np.sum(probabilities**2, axis=1) - 2 * of_label + 1
        return cls(scale, scores.argmax(axis=1), probabilities.max(axis=1), losses)

    def beats(self, other: "HeldOutScores") -> bool:
        """Whether it is better by a standard error. A few examples make a noisy judge."""
        gains = other.losses - self.losses
        return len(gains) > 1 and bool(gains.mean() > standard_error(gains))


def plan_holdout(rows: np.ndarray, labels: np.ndarray, group_names: np.ndarray) -> Holdout:
    """Examples are held out together if they share a group's name, or are twins.

    Twins are parted again where they make up most of their class. Then it is the class that is narrow.

    Where twins are common, a shoot also has photos that are less alike than twins. So each class's most
    alike examples are then held out together too, however far apart they are.

    Args:
        rows: the examples' centred features.
        labels: their classes, counting from 0.
        group_names: empty for an example that is in no group.
    """
    alone = len(labels) + np.arange(len(labels))
    named = group_numbers(group_names)
    twins, most_alike = _twins_and_most_alike(rows, labels)
    twins_with_names = np.unique(np.stack([twins, named]), axis=1)[0]
    has_twin = np.bincount(twins_with_names)[twins] > 1
    twins = np.where(_is_most_of_class(twins, labels), alone, twins)
    # A lone class has no others to measure twins by, so its own kinds of picture would pass for shoots.
    if _are_twins_common(has_twin) and labels.any():
        twins = joined(twins, most_alike)
    # Twins may also chain named groups together, until they are most of a class.
    is_chained = _is_most_of_class(joined(twins, named), labels)
    groups = joined(np.where(is_chained, alone, twins), named)
    shares = 1 / np.bincount(named)[named]
    return Holdout(groups, assign_folds(labels, groups), shares, has_twin)


def assign_folds(labels: np.ndarray, groups: np.ndarray) -> np.ndarray:
    """Each example's fold. A group stays in one fold, and no fold takes a whole class."""
    group_folds = np.full(groups.max() + 1, NEVER_HELD_OUT)
    dealt = 0
    for rows in class_rows(labels):
        class_groups = np.unique(groups[rows])
        if len(class_groups) > 1:
            waiting = class_groups[group_folds[class_groups] == NEVER_HELD_OUT]
            group_folds[waiting] = (dealt + np.arange(len(waiting))) % FOLDS
            dealt += len(waiting)
    folds = group_folds[groups]
    for rows in class_rows(labels):
        if np.ptp(folds[rows]) == 0:
            folds[rows] = NEVER_HELD_OUT
    return folds


def independent_sample(labels: np.ndarray, groups: np.ndarray) -> np.ndarray:
    """The rows of a bounded sample with one example of each group, from classes that have several."""
    random = np.random.default_rng(0)
    firsts = [rows[np.unique(groups[rows], return_index=True)[1]] for rows in class_rows(labels)]
    most_of_each = max(MOST_SAMPLED_OF_A_CLASS, MOST_SAMPLED // len(firsts))
    sample: list[int] = []
    for label in random.permutation(len(firsts)):
        rows = random.permutation(firsts[label])[:most_of_each]
        if 1 < len(rows) <= MOST_SAMPLED - len(sample):
            sample.extend(rows)
    return np.sort(np.array(sample, int))


def class_rows(labels: np.ndarray) -> list[np.ndarray]:
    """The rows of each class."""
    return np.split(np.argsort(labels, kind="stable"), np.cumsum(np.bincount(labels))[:-1])


def enough_of(rows: np.ndarray, classes: int) -> np.ndarray:
    """A sample of the rows whose scores are enough to settle a number or two."""
    return np.sort(np.random.default_rng(0).permutation(rows)[: MOST_SCORES // classes])


def calibrated_scale(scores: np.ndarray, labels: np.ndarray) -> float:
    """The factor for held-out scores, `[count, classes]`, with which a confidence of 0.8 is right 80%.

    Only the top label is judged, so a mislabelled example costs no more than a hard one. The targets
    are Platt's: a few examples that are all right do not prove certainty.
    """
    rows = enough_of(np.arange(len(labels)), scores.shape[1])
    scores = scores[rows].astype(np.float64)
    right = scores.argmax(axis=1) == labels[rows]
    targets = np.where(right, (right.sum() + 1) / (right.sum() + 2), 1 / ((~right).sum() + 2))

    def loss(probabilities: np.ndarray) -> float:
        top = probabilities.max(axis=1).clip(1e-9, 1 - 1e-9)
        return -np.mean(targets * np.log(top) + (1 - targets) * np.log1p(-top))

    return best_scale(scores, loss)


def best_scale(scores: np.ndarray, loss: Callable[[np.ndarray], float]) -> float:
    """The factor for the scores whose probabilities have the least loss."""
    unit = 1 / max(scores.std(axis=1).mean(), 1e-9)

    def loss_at(log_sharpness: float) -> float:
        return loss(softmax(scores * (unit * np.exp(log_sharpness)), axis=1))

    # A coarse look first, because the loss levels off once the probabilities saturate.
    least, most = np.log(LEAST_AND_MOST_SHARPNESS)
    coarse, step = np.linspace(least, most, 8, retstep=True)
    near = min(coarse, key=loss_at)
    best = minimize_scalar(loss_at, bounds=(near - step, near + step), options={"xatol": 0.01})
    return float(unit * np.exp(best.x))


def _are_twins_common(has_twin: np.ndarray) -> bool:
    return bool(has_twin.mean() >= ONE_SHOOT_SHARE)


def _twins_and_most_alike(rows: np.ndarray, labels: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Two ways to group each class, as a number for each example. Both join the nearest pairs first.

    The first stops at the distance of twins, and the second where a group would grow too large.
    """
    squares = np.vecdot(rows, rows)
    by_class = class_rows(labels)
    twin_distance = TWIN_SHARE * _usual_squared_distance(rows, by_class)
    twins, most_alike = np.arange(len(labels)), np.arange(len(labels))
    for members in by_class:
        if len(members) < 2:
            continue
        distances = squares[members, None] + squares[members] - 2 * rows[members] @ rows[members].T
        tree = linkage(squareform(distances.clip(0), checks=False), "single")
        link_distances, sizes = tree[:, 2], tree[:, 3]
        largest = min((len(members) + 1) // 2, MOST_IN_UNSEEN_SHOOT)
        twins[members] = members[_clusters(tree, link_distances <= twin_distance)]
        most_alike[members] = members[_clusters(tree, sizes <= largest)]
    return twins, most_alike


def _clusters(tree: np.ndarray, is_kept: np.ndarray) -> np.ndarray:
    """Each leaf's cluster, counting from 0, when only some of a linkage's merges are kept."""
    return fcluster(tree, 0.5, "monocrit", monocrit=np.where(is_kept, 0.0, 1.0)) - 1


def _usual_squared_distance(rows: np.ndarray, by_class: list[np.ndarray]) -> float:
    """The mean over pairs from two classes. With one class, its own pairs are all there is."""
    squares = np.vecdot(rows, rows)
    total_distance = 2.0 * len(rows) * squares.sum()
    pairs = len(rows) ** 2
    if len(by_class) > 1:
        for members in by_class:
            class_sum = rows[members].sum(axis=0)
            total_distance -= 2 * (len(members) * squares[members].sum() - class_sum @ class_sum)
            pairs -= len(members) ** 2
    return total_distance / pairs


def _is_most_of_class(groups: np.ndarray, labels: np.ndarray) -> np.ndarray:
    """For each example, whether holding its group out would leave under half of its class."""
    _, cells, cell_sizes = np.unique(
        np.stack([groups, labels]), axis=1, return_inverse=True, return_counts=True
    )
    sizes = cell_sizes[cells]
    class_sizes = np.bincount(labels)[labels]
    return (2 * sizes > class_sizes + 1) | (sizes == class_sizes)
