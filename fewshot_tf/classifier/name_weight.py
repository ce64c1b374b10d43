"""How far the classes' names are believed beside their examples.

The names were never fitted to the examples, so even one example a class can test them.
"""

from typing import NamedTuple

import numpy as np
from scipy.special import log_softmax, softmax

from fewshot_tf.classifier.calibration import sample_of
from fewshot_tf.classifier.familiarity import Spread
from fewshot_tf.classifier.rules import DecisionRule

WEIGHTS = np.array([0, 0.05, 0.1, 0.2, 0.3, 0.45, 0.6, 0.8, 1.1, 1.5], np.float32)
SCALES = np.array([0.5, 0.7, 1, 1.4], np.float32)
CHANCE_OF_NO_MEANING, LEAST_WEIGHT = 0.7, 0.01
# The share that is taken away of what a name scores on all the examples alike.
CENTRING = 0.5


class NameHead(NamedTuple):
    span: slice
    """The columns of the features that are compared with text."""
    kernel: np.ndarray
    """`[width, classes]`"""

    def logits(self, features: np.ndarray, mean: np.ndarray) -> np.ndarray:
        return (features[:, self.span] - CENTRING * mean[self.span]) @ self.kernel


def rule_of_names(names: NameHead) -> DecisionRule:
    """The backbone's own logits. No distance counts, since there is no example to be far from."""
    columns, classes = names.span.stop, names.kernel.shape[1]
    kernel, zeros = np.zeros((columns, classes), np.float32), np.zeros(classes, np.float32)
    kernel[names.span] = names.kernel
    ones = np.ones(columns, np.float32)
    return DecisionRule(0 * ones, ones, kernel, zeros, 0 * kernel.T, kernel[:, :0], zeros, Spread())


def weigh_names(
    logits: np.ndarray, labels: np.ndarray, held_out: np.ndarray, scores: np.ndarray, scale: float
) -> tuple[float, float]:
    """The posterior means of the head's scale and of the weight of the names' `logits`.

    The head's `scores` count only where they were `held_out`; with none, its scale stays.
    """
    rows = sample_of(np.flatnonzero(held_out) if held_out.any() else np.arange(len(labels)), logits.shape[1])
    scales = scale * SCALES if held_out.any() else np.zeros(1, np.float32)
    own, logits, scores = (np.arange(len(rows)), labels[rows]), logits[rows], scores[rows] * held_out.any()
    evidence = [
        [log_softmax(np.float32(a) * scores + b * logits, axis=1)[own].sum() for b in WEIGHTS] for a in scales
    ]
    prior = np.where(WEIGHTS, (1 - CHANCE_OF_NO_MEANING) / (len(WEIGHTS) - 1), CHANCE_OF_NO_MEANING)
    posterior = softmax(evidence + np.log(prior))
    if (weight := float(posterior.sum(axis=0) @ WEIGHTS)) < LEAST_WEIGHT:
        return scale, 0.0
    return float(posterior.sum(axis=1) @ scales) if held_out.any() else scale, weight
