"""Which answers a person should check."""

from typing import NamedTuple, TypedDict

import numpy as np

from fewshot_tf.classifier.head.accuracy import per_cent, share_of
from fewshot_tf.classifier.head.heads import Array, Decision

MAX_ERROR, MAX_MISS = "max_error", "max_miss"


class ReviewRule(NamedTuple):
    """The thresholds that `calibrate` has proven for one head. An answer that meets them all is accepted."""

    promise: str
    """`MAX_ERROR` or `MAX_MISS`."""
    bound: float
    least_confidence: float
    least_familiarity: float
    good_class: int | None = None
    """If it is set, only answers of this class are accepted."""

    def needed(self, decision: Decision) -> Array:
        """For each picture, whether it is left for review. It takes arrays and tensors alike."""
        accepted = decision.known
        accepted = accepted & (decision.confidences >= np.float32(self.least_confidence))
        accepted = accepted & (decision.familiarities >= np.float32(self.least_familiarity))
        if self.good_class is not None:
            accepted = accepted & (decision.likeliest == self.good_class)
        return ~accepted


class Sample(NamedTuple):
    """Labelled pictures, and the decisions on them."""

    decision: Decision
    truth: np.ndarray
    """The right class's number, or `STRANGER`."""
    groups: np.ndarray
    is_one_class: bool = False

    @property
    def wrong(self) -> np.ndarray:
        return self.decision.likeliest != self.truth


class ReviewFigures(TypedDict):
    """How a rule does on a sample. Shares are in per cent."""

    promise: str
    bound: float
    pictures: int
    groups: int
    accepted: float
    review: float
    review_interval: list[float]
    mistakes: int
    """The accepted answers that were wrong, or the defects that passed."""
    of: int
    """The accepted answers, or the defects."""
    least_confidence: float
    least_familiarity: float


def review_figures(rule: ReviewRule, sample: Sample) -> ReviewFigures:
    review = rule.needed(sample.decision)
    counted = sample.truth != rule.good_class if rule.promise == MAX_MISS else ~review
    share = share_of(review, sample.groups)
    return ReviewFigures(
        promise=rule.promise,
        bound=per_cent(rule.bound),
        pictures=len(review),
        groups=len(set(sample.groups)),
        accepted=per_cent(1 - review.mean()),
        review=share["accuracy"],
        review_interval=share["interval"],
        mistakes=int(np.sum(sample.wrong & ~review)),
        of=int(counted.sum()),
        least_confidence=rule.least_confidence,
        least_familiarity=rule.least_familiarity,
    )
