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


def estimate(values: np.ndarray) -> Estimate:
    """Student's interval for the mean of independent values. Pass differences for a paired one."""
    half_width = stdtrit(len(values) - 1, 0.975) * standard_error(values)
    return Estimate(float(np.mean(values, dtype=np.float64)), float(half_width))
