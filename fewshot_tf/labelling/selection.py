"""Which pictures to label next: those that best stand for what the classifier is unsure of.

A picture is covered as well as it resembles its nearest labelled one. The picks raise the heap's total
coverage the most (facility location), where each picture counts as much as its guess is in doubt
(uncertainty herding, Bae et al., ICLR 2025). Before there is a classifier, all count the same.
"""

from collections.abc import Sequence

import numpy as np

POOL = 1_500
MOST_PICKS = 1_000
SWAP_ROUNDS = 2
LEAST_DOUBT = 1e-3


def pick(
    unlabelled: Sequence[np.ndarray], labelled: Sequence[np.ndarray], doubts: np.ndarray, count: int
) -> list[int]:
    """Places in `unlabelled`, the most useful first. Rows are of unit length; doubts run from 0 to 1."""
    count = min(count, len(unlabelled))
    if not count:
        return []
    places, weights = _pool(doubts + LEAST_DOUBT, max(POOL, 3 * count))
    stride = 1 + len(unlabelled) // POOL
    centre = np.mean([*unlabelled[::stride], *labelled[::stride]], axis=0)
    pool = _unit(np.array([unlabelled[place] for place in places], np.float32) - centre)
    likeness = pool @ pool.T
    covered = np.full(len(pool), -1, np.float32)
    for start in range(0, len(labelled), POOL):
        others = _unit(np.array(labelled[start : start + POOL], np.float32) - centre)
        covered = np.maximum(covered, (others @ pool.T).max(axis=0))
    scratch = np.empty_like(likeness)

    def best_beside(others: list[int]) -> int:
        so_far = np.maximum(covered, likeness[others].max(axis=0, initial=-1))
        totals = np.maximum(likeness, so_far, out=scratch) @ weights
        totals[others] = -np.inf
        return int(totals.argmax())

    picks: list[int] = []
    for _ in range(count):
        picks.append(best_beside(picks))
    # Early picks lie between groups that later picks have covered, so each is chosen again beside the rest.
    for turn in [*range(count)] * SWAP_ROUNDS:
        picks[turn] = best_beside(picks[:turn] + picks[turn + 1 :])
    return places[picks].tolist()


def _pool(weights: np.ndarray, size: int) -> tuple[np.ndarray, np.ndarray]:
    """A sample whose weights stand for all the pictures' (priority sampling, Duffield et al., 2007)."""
    if len(weights) <= size:
        return np.arange(len(weights)), weights.astype(np.float32)
    priorities = weights / (1 - np.random.default_rng(0).random(len(weights)))
    order = np.argsort(-priorities)
    return order[:size], np.maximum(weights[order[:size]], priorities[order[size]]).astype(np.float32)


def _unit(rows: np.ndarray) -> np.ndarray:
    return rows / np.linalg.norm(rows, axis=1, keepdims=True).clip(1e-9)
