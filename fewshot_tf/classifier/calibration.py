"""Scaling a head's scores so that a confidence of 0.8 is right eight times in ten."""

from collections.abc import Callable

import numpy as np
from scipy.optimize import minimize_scalar
from scipy.special import softmax

LEAST_AND_MOST_SHARPNESS = (0.05, 50.0)
MOST_SCORES = 2**20


def sample_of(rows: np.ndarray, classes: int) -> np.ndarray:
    """Enough of the rows to settle a number or two."""
    return np.sort(np.random.default_rng(0).permutation(rows)[: MOST_SCORES // classes])


def calibrated_scale(scores: np.ndarray, labels: np.ndarray) -> float:
    """The factor for held-out scores `[count, classes]` that best foretells whether the top label is right.

    Only the top label is judged, so a mislabelled example costs no more than a hard one. The targets
    are Platt's: a few examples that are all right do not prove certainty.
    """
    rows = sample_of(np.arange(len(labels)), scores.shape[1])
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
