"""Telling pictures of the classes from pictures of something else, by what the examples show.

A picture's familiarity falls from 1 with its distance from its likeliest class, in units of the examples'
own spread, and is up to halved as the confidence falls. Below a threshold, the picture is unknown.
"""

import math
from collections.abc import Sequence
from statistics import NormalDist
from typing import Any, NamedTuple

import numpy as np

from pipelines.errors import UserError

UNKNOWN = "unknown"
DEFAULT_STRICTNESS = 0.05


class Spread(NamedTuple):
    """The familiarity expected of new pictures of the classes."""

    held_out: Sequence[float] = ()
    """The examples' own when they were held out, in order. Without any, nothing is unknown."""

    def threshold(self, strictness: float) -> float:
        """The familiarity that this share of new pictures falls below."""
        if strictness in (0, 1):
            return math.inf if strictness else -math.inf
        if not len(values := np.asarray(self.held_out)):
            return 0.0
        # A new picture is as likely to fall into any of the gaps between these (Vovk et al., 2005).
        if (rank := strictness * (len(values) + 1)) >= 1:
            return float(np.interp(rank, np.arange(len(values)) + 1, values))
        # Below the lowest, the logarithms' tail is taken as exponential.
        logs = np.log(values[: len(values) // 2 + 1])
        return float(values[0] * rank ** max(np.mean(logs[-1] - logs), 1 / (len(values) + 1)))


class NormalSpread(NamedTuple):
    """`Spread` in classifiers of format 1."""

    mean: float
    deviation: float

    def threshold(self, strictness: float) -> float:
        if strictness in (0, 1):
            return math.inf if strictness else -math.inf
        return NormalDist(self.mean, self.deviation).inv_cdf(strictness)


def spread_of(familiarities: np.ndarray) -> Spread:
    return Spread(np.sort(familiarities).clip(1e-6).round(6).tolist())


def familiarity(distance: Any, confidence: Any) -> Any:
    """For arrays or tensors."""
    return (1 + confidence) / 2 / (1 + distance)


def strictness_of(unknown: object) -> float:
    """From 'off' or a share, as a number or as text."""
    if unknown is None or unknown is True:
        return DEFAULT_STRICTNESS if unknown else 0.0
    try:
        strictness = 0.0 if str(unknown).lower() == "off" else float(unknown)  # type: ignore[arg-type]
    except (TypeError, ValueError):
        strictness = math.nan
    if not 0 <= strictness <= 1:
        raise UserError(f"`unknown` takes 'off' or a strictness from 0 to 1, such as 0.1, not {unknown!r}.")
    return strictness
