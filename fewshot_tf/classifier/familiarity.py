"""Telling pictures of the classes from pictures of something else.

A picture's familiarity is its cosine to the prototype of its likeliest class, lowered by up to a
quarter as the head's confidence falls. Below a threshold, the picture is unknown.
"""

import math
from statistics import NormalDist
from typing import Any, NamedTuple

import numpy as np

from pipelines.errors import UserError

UNKNOWN = "unknown"
DEFAULT_STRICTNESS = 0.05
USUAL_SHOTS, PRIOR_STRENGTH = 5, 2


class Spread(NamedTuple):
    """The familiarity expected of new pictures of the classes."""

    mean: float
    deviation: float

    def threshold(self, strictness: float) -> float:
        """The familiarity that this share of them falls below."""
        if strictness in (0, 1):
            return math.inf if strictness else -math.inf
        return NormalDist(self.mean, self.deviation).inv_cdf(strictness)


class Cosines(NamedTuple):
    """What cosines mean for one backbone; measured on samples of CUB, CIFAR-100 and grocery's examples."""

    pair: float
    """Between two pictures of a class."""
    twin: float
    """Above it, two pictures are near copies, as from one shoot."""
    tightest: Spread
    """Examples from one shoot are more alike than new pictures will be, so no more than this is expected."""
    unmeasured: Spread
    """Assumed when no example can be held out."""


_COSINES = {
    "dinov2-small": Cosines(0.5, 0.9, Spread(0.70, 0.11), Spread(0.52, 0.16)),
    "resnet18": Cosines(0.75, 0.92, Spread(0.76, 0.07), Spread(0.73, 0.07)),
}
_CENTRED_FEATURES = Cosines(0.5, 0.95, Spread(0.70, 0.12), Spread(0.50, 0.20))


def cosines_of(backbone: str, centred: bool) -> Cosines:
    return _CENTRED_FEATURES if centred else _COSINES.get(backbone, _COSINES["resnet18"])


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


def familiarity(cosine: Any, confidence: Any) -> Any:
    """For arrays or tensors."""
    return cosine * (3 + confidence) / 4


def comparable_prototypes(
    features: np.ndarray, labels: np.ndarray, trust: np.ndarray, cosines: Cosines
) -> np.ndarray:
    """Each class's direction, `[classes, dim]`, at a length that makes up for the class's size.

    With a cosine of ρ between two pictures of a class, a new one has ρ / √(ρ + (1 − ρ) / n) to the
    mean of n. Left so, pictures of a class with one example would often be called unknown.
    """
    members = np.eye(labels.max() + 1)[labels].T * trust
    sums, totals, squares = members @ features, members.sum(axis=1), np.sum(members**2, axis=1)
    pair_sum, pairs = np.sum(sums**2) - squares.sum(), np.sum(totals**2 - squares)
    pair_cosine = np.clip((pair_sum + PRIOR_STRENGTH * cosines.pair) / (pairs + PRIOR_STRENGTH), 0.2, 1)
    own, usual = (pair_cosine + (1 - pair_cosine) / shots for shots in (totals**2 / squares, USUAL_SHOTS))
    return sums * (np.sqrt(own / usual) / np.linalg.norm(sums, axis=1).clip(1e-9))[:, None]


def expected_spread(held_out: np.ndarray, cosines: Cosines) -> Spread:
    """From held-out examples' familiarities, leaning on the backbone's usual figures where they are few."""
    prior, count = cosines.unmeasured, len(held_out) + PRIOR_STRENGTH
    mean = (held_out.sum() + PRIOR_STRENGTH * prior.mean) / count
    variance = (np.sum((held_out - mean) ** 2) + PRIOR_STRENGTH * prior.deviation**2) / count
    return Spread(
        min(float(mean), cosines.tightest.mean), max(math.sqrt(variance), cosines.tightest.deviation)
    )
