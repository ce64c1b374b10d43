"""Ridge regression on one-hot labels, from the examples' products with each other alone.

One inverse gives the head, and also every example's scores had it and its near copies been left out.
"""

from collections.abc import Iterator

import numpy as np
import scipy.sparse
from scipy.linalg import get_blas_funcs, get_lapack_funcs

MOST_IN_FLOAT64, ROWS_AT_ONCE = 3000, 512
# Over thousands of examples, float32 needs this much on the diagonal.
LEAST_NOISE_IN_FLOAT32 = 0.02
# Ridge shrinks the scores of a class of n examples by about n / (n + this), which `gains` undoes.
SHRINKAGE = 2.0


def members(labels: np.ndarray, weights: np.ndarray) -> scipy.sparse.csr_array:
    """`[classes, count]`, with each example's weight in its class's row."""
    return scipy.sparse.csr_array((weights, (labels, np.arange(len(labels)))))


def centring_inverse(gram: np.ndarray, noise: np.ndarray | float) -> tuple[np.ndarray, float]:
    """(gram + noise)⁻¹ with a free intercept, so that its rows sum to 0; and the matching log determinant."""
    is_small = len(gram) <= MOST_IN_FLOAT64
    # Transposed into LAPACK's order, so that nothing is copied again.
    matrix: np.ndarray = gram.astype(np.float64 if is_small else np.float32).T
    matrix += 1  # the intercept takes any constant away again; a centred Gram matrix is singular without
    matrix[np.diag_indices(len(gram))] += noise if is_small else np.maximum(noise, LEAST_NOISE_IN_FLOAT32)
    factorise, invert = get_lapack_funcs(("potrf", "potri"), [matrix])
    factor, fault = factorise(matrix, lower=True, overwrite_a=True)
    if fault:
        raise np.linalg.LinAlgError("The features' products are not positive definite.")
    log_determinant = 2 * np.log(factor.diagonal()).sum()
    inverse = invert(factor, lower=True, overwrite_c=True)[0]
    for first in range(0, len(gram), ROWS_AT_ONCE):  # it fills one triangle
        band = slice(first, first + ROWS_AT_ONCE)
        inverse[band, band.stop :] = inverse[band.stop :, band].T
        inverse[band, band] += np.tril(inverse[band, band], -1).T
    sums = inverse.sum(axis=1)
    inverse = get_blas_funcs("ger", [inverse])(-1 / sums.sum(), sums, sums, a=inverse, overwrite_a=True)
    return inverse.T, float(log_determinant + np.log(sums.sum()))


class KernelRidge:
    """Each class weighs the same, however many examples it has. Scores are 0 at the examples' mean.

    Args:
        gram: the centred features' products, `[count, count]`.
        trust: how much each example counts within its class.
    """

    def __init__(self, gram: np.ndarray, labels: np.ndarray, penalty: float, trust: np.ndarray) -> None:
        self.labels, totals = labels, np.bincount(labels, trust)
        self.weights = trust / totals[labels] / len(totals)
        self.gains = np.float32(1 + SHRINKAGE / np.bincount(labels))
        self._inverse = centring_inverse(gram, penalty / (len(labels) * self.weights))[0]
        self.duals = (members(labels, np.ones(len(labels), self._inverse.dtype)) @ self._inverse).T
        """`[count, classes]`: the head's kernel is the features' transpose times these, times `gains`."""

    def held_out_scores(self, groups: np.ndarray) -> np.ndarray:
        """Each example's scores had its whole group been left out, `[count, classes]`."""
        count, classes = self.duals.shape
        own_scale = -1 / np.maximum(self._inverse.diagonal(), 1e-12)
        scores, left_out = np.asarray(self.duals * own_scale[:, None], np.float32), self.weights.copy()
        for rows in shared_groups(groups):
            scores[rows] = -np.linalg.solve(self._inverse[np.ix_(rows, rows)], self.duals[rows])
            left_out[rows] = self.weights[rows].sum()
        # Less the classes' shares among the rest, which would count against the class that has just shrunk.
        rest = np.maximum(1 - left_out, 1e-12)
        scores -= np.float32(1 / classes / rest[:, None])
        own = scores[np.arange(count), self.labels] + 1 + left_out / rest
        kept = np.bincount(self.labels)[self.labels] - np.bincount(groups)[groups]
        scores *= self.gains
        scores[np.arange(count), self.labels] = own * (1 + SHRINKAGE / np.maximum(kept, 1))
        return scores


def shared_groups(groups: np.ndarray) -> Iterator[np.ndarray]:
    """The rows of each group that has several."""
    return (np.flatnonzero(groups == group) for group in np.flatnonzero(np.bincount(groups) > 1))
