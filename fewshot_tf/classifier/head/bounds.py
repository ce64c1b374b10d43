"""Proving from a labelled sample, with 95% confidence, that a share of mistakes stays within a bound.

Each proof is an exact binomial test. Pictures of one group are not independent, so they count by Kish's
effective number, as if a group's pictures were all right or all wrong (Korn and Graubard, 1998).
"""

import bisect
import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from scipy.special import betainc

RISK = 0.05
"""The chance that a proof is wrong."""
MOST_LABELS = 1_000_000


class Candidates(NamedTuple):
    """Thresholds, from the strictest to the most lenient, and what each accepts of the sample."""

    scores: np.ndarray
    """The least score that each accepts."""
    counts: np.ndarray
    """The effective number of the accepted pictures."""
    wrong_shares: np.ndarray

    @classmethod
    def of(cls, scores: np.ndarray, wrong: np.ndarray, groups: np.ndarray) -> "Candidates":
        """The arguments have an entry for each picture. Those with the highest scores are accepted first."""
        order = np.argsort(-scores, kind="stable")
        scores, wrong, groups = scores[order], wrong[order], groups[order]
        accepted = np.arange(1, len(scores) + 1)
        # A group's square grows by 2n + 1 when it has n accepted pictures and gains another.
        squares = np.cumsum(2 * _earlier_of_same_group(groups) + 1)
        is_last_of_tie = scores != np.append(scores[1:], -np.inf)
        return cls(
            scores[is_last_of_tie],
            (accepted**2 / squares)[is_last_of_tie],
            (np.cumsum(wrong) / accepted)[is_last_of_tie],
        )

    def scaled(self, factor: float) -> "Candidates":
        """What a sample like this one, but so many times as large, would show."""
        return self._replace(counts=self.counts * factor)


def most_lenient_proven(candidates: Candidates, bound: float, risk: float = RISK) -> float | None:
    """The lowest threshold at which provably at most `bound` of the accepted pictures are wrong, if any.

    Trying many thresholds would prove some by luck. So they are tried in order, and the first failure ends
    the sequence. As one unlucky mistake could end it early, the risk is split among a few sequences, which
    start ever further down (Learn then Test, Angelopoulos et al., 2021).

    A sequence that reaches the next could hand its risk on. It does not, since that leaves the room which
    keeps the next batch of pictures within the bound too, and not only the long run.
    """
    chances = chance_of_so_few(candidates.wrong_shares, candidates.counts, bound)
    starts = _starts(candidates.counts.max(initial=0), bound, risk)
    proven_scores = []
    for start in starts:
        place = int(np.argmax(candidates.counts >= start))
        while place < len(chances) and chances[place] <= risk / len(starts):
            proven_scores.append(float(candidates.scores[place]))
            place += 1
    return min(proven_scores, default=None)


def chance_of_so_few(shares: np.ndarray, counts: np.ndarray | float, bound: float) -> np.ndarray:
    """The chance of at most these shares of mistakes among so many pictures, were the true share `bound`."""
    mistakes = shares * counts
    return np.where(shares < 1, betainc(counts - mistakes, mistakes + 1, 1 - bound), 1.0)


def least_count(bound: float, risk: float = RISK) -> int:
    """How many pictures prove the bound if not one of them is a mistake."""
    return math.ceil(math.log(risk) / math.log1p(-bound))


def labels_to_add(labelled: int, is_provable_at: Callable[[float], bool]) -> int | None:
    """About how many more pictures like these a proof needs. None if no number would do.

    `is_provable_at` says whether a sample would do that is so many times as large.
    """
    totals = range(labelled + 1, MOST_LABELS)
    place = bisect.bisect_left(totals, True, key=lambda total: is_provable_at(total / labelled))
    return place + 1 if place < len(totals) else None


def _starts(count: float, bound: float, risk: float) -> list[int]:
    """The counts at which sequences start: the least that could prove the bound, twice that, and so on."""
    starts: list[int] = []
    while True:
        sequences = len(starts) + 1
        least = least_count(bound, risk / sequences)
        longer = [least * 2**number for number in range(sequences)]
        if longer[-1] > count:
            return starts
        starts = longer


def _earlier_of_same_group(groups: np.ndarray) -> np.ndarray:
    order = np.argsort(groups, kind="stable")
    by_group = groups[order]
    earlier = np.empty(len(groups), int)
    earlier[order] = np.arange(len(groups)) - np.searchsorted(by_group, by_group)
    return earlier
