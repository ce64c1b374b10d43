"""Which labels to doubt. As in the robust head, each example's class is re-estimated from the others."""

from typing import NamedTuple

import numpy as np
from scipy.special import softmax

from fewshot_tf.classifier.calibration import best_scale
from fewshot_tf.classifier.heads import weighted

ROUNDS, RIDGE_PENALTY, LEAST_TRUST = 3, 1.0, 0.02
PRIOR_WRONG_SHARE, PRIOR_STRENGTH = 0.03, 20.0
WORTH_A_LOOK = 0.2


class LabelQuality(NamedTuple):
    """What the other examples make of each example's label."""

    wrong: np.ndarray
    """For each example, the probability that its label is wrong."""
    likeliest: np.ndarray
    """The class that the other examples would give it."""

    @property
    def trust(self) -> np.ndarray:
        return np.maximum(1 - self.wrong, LEAST_TRUST)

    def suspects(self, labels: np.ndarray) -> np.ndarray:
        """A mask of the examples that a person should look at."""
        return (self.wrong > WORTH_A_LOOK) & (self.likeliest != labels)


def judge_labels(features: np.ndarray, labels: np.ndarray) -> LabelQuality:
    """Weigh each label against the other examples' opinion, and estimate the share of wrong ones as well."""
    quality, wrong_share = LabelQuality(np.zeros(len(labels)), labels), PRIOR_WRONG_SHARE
    judged = np.bincount(labels)[labels] > 1  # a class's only example has nothing to be judged by
    if not judged.any():
        return quality
    for _ in range(ROUNDS):
        scores = weighted(features, labels, quality.trust).left_out_scores(RIDGE_PENALTY)
        wrong = np.zeros(len(labels))
        wrong[judged] = _chance_of_wrong(scores[judged], labels[judged], wrong_share)
        wrong_share = (wrong.sum() + PRIOR_STRENGTH * PRIOR_WRONG_SHARE) / (judged.sum() + PRIOR_STRENGTH)
        quality = LabelQuality(wrong, scores.argmax(axis=1))
    return quality


def _chance_of_wrong(scores: np.ndarray, labels: np.ndarray, wrong_share: float) -> np.ndarray:
    """Bayes's rule, where a wrong label is any other class's with equal chance."""

    def if_right_and_if_wrong(opinions: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        for_label = opinions[np.arange(len(labels)), labels]
        return (1 - wrong_share) * for_label, wrong_share * (1 - for_label) / (scores.shape[1] - 1)

    scale = best_scale(scores, lambda opinions: -np.log(np.add(*if_right_and_if_wrong(opinions))).mean())
    if_right, if_wrong = if_right_and_if_wrong(softmax(scores * scale, axis=1))
    return if_wrong / (if_right + if_wrong)
