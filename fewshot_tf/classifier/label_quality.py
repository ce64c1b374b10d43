"""Which labels to doubt. As in the robust head, each example's class is re-estimated from the others."""

from typing import NamedTuple

import numpy as np
from scipy.special import softmax

from fewshot_tf.classifier.calibration import best_scale, sample_of
from fewshot_tf.classifier.kernel_ridge import KernelRidge

ROUNDS, LEAST_TRUST = 3, 0.02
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


def judge_labels(gram: np.ndarray, labels: np.ndarray, penalty: float, scores: np.ndarray) -> LabelQuality:
    """Weigh each label against the other examples' opinion, and estimate the share of wrong ones as well.

    `scores` are that opinion while every label is trusted.
    """
    quality, wrong_share = LabelQuality(np.zeros(len(labels)), labels), PRIOR_WRONG_SHARE
    judged = np.bincount(labels)[labels] > 1  # a class's only example has nothing to be judged by
    for number in range(ROUNDS if judged.any() else 0):
        if number:
            scores = KernelRidge(gram, labels, penalty, quality.trust).held_out_scores(np.arange(len(labels)))
        wrong = np.zeros(len(labels))
        wrong[judged] = _chance_of_wrong(scores[judged], labels[judged], wrong_share)
        wrong_share = (wrong.sum() + PRIOR_STRENGTH * PRIOR_WRONG_SHARE) / (judged.sum() + PRIOR_STRENGTH)
        quality = LabelQuality(wrong, scores.argmax(axis=1))
        if not quality.suspects(labels).any():
            break
    return quality


def _chance_of_wrong(scores: np.ndarray, labels: np.ndarray, wrong_share: float) -> np.ndarray:
    """Bayes's rule, where a wrong label is any other class's with equal chance."""

    def if_right_and_if_wrong(opinions: np.ndarray, given: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        for_label = opinions[np.arange(len(given)), given].astype(np.float64)
        return (1 - wrong_share) * for_label, wrong_share * (1 - for_label) / (scores.shape[1] - 1)

    def loss(opinions: np.ndarray) -> float:
        return -np.log(np.add(*if_right_and_if_wrong(opinions, labels[rows]))).mean()

    rows = sample_of(np.arange(len(labels)), scores.shape[1])
    scale = np.float32(best_scale(scores[rows], loss))
    if_right, if_wrong = if_right_and_if_wrong(softmax(scores * scale, axis=1), labels)
    return if_wrong / (if_right + if_wrong)
