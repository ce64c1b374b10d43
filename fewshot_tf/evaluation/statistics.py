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
    first_means = list(first.values())
    second_means = list(second.values())
    with warnings.catch_warnings(action="ignore", category=RuntimeWarning):  # seeds may agree exactly
        low, high = scipy.stats.ttest_ind(first_means, second_means, equal_var=False).confidence_interval()
    points = np.mean(first_means) - np.mean(second_means)
    return Estimate(float(points), float(np.nan_to_num((high - low) / 2)))


def paired_difference(first: dict[int, np.ndarray], second: dict[int, np.ndarray]) -> dict[str, Any]:
    """The difference of two methods, as `points` with `ci95` and `seed_ci95`.

    Each argument holds, for each of a method's seeds, its accuracy on each of the same episodes.
    """
    by_episode = np.mean(list(first.values()), axis=0) - np.mean(list(second.values()), axis=0)
    across_seeds = seed_difference(_seed_means(first), _seed_means(second))
    seed_ci95 = round(across_seeds.ci95, 4) if across_seeds else None
    return {**estimate(by_episode).as_json("points"), "seed_ci95": seed_ci95}


def _seed_means(accuracies: dict[int, np.ndarray]) -> dict[int, float]:
    return {seed: float(by_episode.mean()) for seed, by_episode in accuracies.items()}


def worst_tenth(values: np.ndarray) -> float:
    """The mean of the lowest tenth."""
    return float(np.sort(values, axis=None)[: max(1, values.size // 10)].mean(dtype=np.float64))
