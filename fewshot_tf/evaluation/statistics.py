"""Means with their 95% intervals."""

import warnings
from typing import Any, NamedTuple

import numpy as np
import scipy  # its `stats` is slow to import, and loads at first use


class Estimate(NamedTuple):
    mean: float
    ci95: float
    """Half the width of the interval."""

    def __str__(self) -> str:
        return f"{self.mean:.2f} ± {self.ci95:.2f}"

    def as_json(self, name: str = "accuracy") -> dict[str, float]:
        return {name: round(self.mean, 4), "ci95": round(self.ci95, 4)}


def standard_error(values: np.ndarray) -> float:
    return float(np.std(values, ddof=1, dtype=np.float64) / np.sqrt(len(values)))


def estimate(values: np.ndarray, comparisons: int = 1) -> Estimate:
    """Student's interval for the mean of independent values. Pass differences for a paired one.

    With several `comparisons` it is widened, so that all their intervals hold together.
    """
    half_width = scipy.stats.t.interval(1 - 0.05 / comparisons, len(values) - 1)[1] * standard_error(values)
    return Estimate(float(np.mean(values, dtype=np.float64)), float(half_width))


def seed_difference(first: dict[int, float], second: dict[int, float]) -> Estimate | None:
    """The difference of two methods' mean accuracies, with its interval across seeds.

    Runs of the same seed see the same training episodes, so they are paired where the seeds match.
    Otherwise this is Welch's interval. None where either has one seed.
    """
    if min(len(first), len(second)) < 2:
        return None
    if first.keys() == second.keys():
        return estimate(np.array([first[seed] - second[seed] for seed in first]))
    with warnings.catch_warnings(action="ignore", category=RuntimeWarning):  # seeds may agree exactly
        low, high = scipy.stats.ttest_ind(
            [*first.values()], [*second.values()], equal_var=False
        ).confidence_interval()
    points = np.mean([*first.values()]) - np.mean([*second.values()])
    return Estimate(float(points), float(np.nan_to_num((high - low) / 2)))


def paired_difference(first: dict[int, np.ndarray], second: dict[int, np.ndarray]) -> dict[str, Any]:
    """Two methods' accuracies on the same episodes, by seed, as `points` with `ci95` and `seed_ci95`."""
    episodes = np.mean([*first.values()], axis=0) - np.mean([*second.values()], axis=0)
    seeds = seed_difference(
        *({seed: float(own.mean()) for seed, own in runs.items()} for runs in (first, second))
    )
    return {**estimate(episodes).as_json("points"), "seed_ci95": round(seeds.ci95, 4) if seeds else None}


def worst_tenth(values: np.ndarray) -> float:
    """The mean of the lowest tenth."""
    return float(np.sort(values, axis=None)[: max(1, values.size // 10)].mean(dtype=np.float64))
