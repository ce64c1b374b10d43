"""Means with their 95% intervals."""

from typing import NamedTuple

import numpy as np
from scipy.special import stdtrit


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
    half_width = stdtrit(len(values) - 1, 1 - 0.025 / comparisons) * standard_error(values)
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
    samples = [np.array(list(accuracies.values())) for accuracies in (first, second)]
    variances = np.array([standard_error(sample) ** 2 for sample in samples])
    spread = (variances**2 / [len(sample) - 1 for sample in samples]).sum()
    half_width = stdtrit(variances.sum() ** 2 / spread, 0.975) * np.sqrt(variances.sum()) if spread else 0.0
    return Estimate(float(samples[0].mean() - samples[1].mean()), float(half_width))


def worst_tenth(values: np.ndarray) -> float:
    """The mean of the lowest tenth."""
    return float(np.sort(values, axis=None)[: max(1, values.size // 10)].mean(dtype=np.float64))
