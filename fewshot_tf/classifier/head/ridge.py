"""Ridge regression on one-hot labels, from the examples' products with each other alone.

One inverse gives the head, and also every example's scores had its group been left out.
"""

from collections.abc import Iterator

import numpy as np
import scipy.sparse
from scipy.linalg import get_blas_funcs, get_lapack_funcs

MOST_IN_FLOAT64 = 3000
ROWS_AT_ONCE = 512
# Over thousands of examples, float32 needs this much on the diagonal.
LEAST_NOISE_IN_FLOAT32 = 0.02
# Ridge shrinks the scores of a class of n independent examples by about n / (n + this). The gains undo that.
SHRINKAGE = 2.0


class KernelRidge:
    """Each class weighs the same, however many examples it has. Scores are 0 at the examples' mean.

    Args:
        gram: the products of the centred rows, `[count, count]`.
        labels: each example's class, counting from 0.
        penalty: the weight of the kernel's squared length.
        trust: how much each example counts within its class.
        shares: how much of an independent example each one is: 1, unless it is one of a group.
    """

    def __init__(
        self,
        gram: np.ndarray,
        labels: np.ndarray,
        penalty: float,
        trust: np.ndarray,
        shares: np.ndarray | None = None,
    ) -> None:
        class_trust = np.bincount(labels, trust)
        self.labels = labels
        self.weights = trust / class_trust[labels] / len(class_trust)
        self._shares = np.ones(len(labels)) if shares is None else shares
        self._class_sizes = np.bincount(labels, self._shares)
        self._inverse, _ = centring_inverse(gram, penalty / (len(labels) * self.weights))
        ones = np.ones(len(labels), self._inverse.dtype)
        self._duals = (members(labels, ones) @ self._inverse).T

    @property
    def coefficients(self) -> np.ndarray:
        """`[count, classes]`. The head's kernel is the rows' transpose times these."""
        return self._duals.astype(np.float32) * _gains(self._class_sizes)

    def held_out_scores(self, groups: np.ndarray) -> np.ndarray:
        """Each example's scores had its whole group been left out, `[count, classes]`."""
        count, classes = self._duals.shape
        labelled = (np.arange(count), self.labels)
        # First as if each example were alone in its group. A held-out fit is the target less a residual.
        residuals = self._duals / np.maximum(self._inverse.diagonal(), 1e-12)[:, None]
        scores = np.asarray(-residuals, np.float32)
        # The classes' shares among the rest are taken off, or they would count against the one that shrank.
        rest = np.maximum(1 - self.weights, 1e-12)
        scores -= np.float32(1 / classes / rest[:, None])
        label_scores = scores[labelled] + 1 + self.weights / rest
        scores *= _gains(self._class_sizes)
        scores[labelled] = label_scores * _gains(self._class_sizes[self.labels] - self._shares)
        for rows in shared_groups(groups):
            scores[rows] = self._scores_without(rows)
        return scores

    def _scores_without(self, rows: np.ndarray) -> np.ndarray:
        """These examples' scores, had they all been left out."""
        classes = len(self._class_sizes)
        targets = self.labels[rows, None] == np.arange(classes)
        if len(rows) == len(self.labels):
            return np.zeros(targets.shape)
        residuals = np.linalg.solve(self._inverse[np.ix_(rows, rows)], self._duals[rows])
        class_shares = 1 / classes - self.weights[rows] @ targets
        class_shares /= class_shares.sum()
        return (targets - residuals - class_shares) * _gains(self._class_sizes - self._shares[rows] @ targets)


def members(labels: np.ndarray, weights: np.ndarray) -> scipy.sparse.csr_array:
    """`[classes, count]`, with each example's weight in its class's row."""
    return scipy.sparse.csr_array((weights, (labels, np.arange(len(labels)))))


def shared_groups(groups: np.ndarray) -> Iterator[np.ndarray]:
    """The rows of each group that has several."""
    for group in np.flatnonzero(np.bincount(groups) > 1):
        yield np.flatnonzero(groups == group)


def centring_inverse(gram: np.ndarray, noise: np.ndarray | float) -> tuple[np.ndarray, float]:
    """(gram + noise)⁻¹ with a free intercept, so that its rows sum to 0; and the matching log determinant."""
    is_small = len(gram) <= MOST_IN_FLOAT64
    # Transposed into LAPACK's order, so that nothing is copied again.
    matrix: np.ndarray = gram.astype(np.float64 if is_small else np.float32).T
    matrix += 1  # the intercept takes any constant away again, and a centred Gram matrix is singular without
    matrix[np.diag_indices(len(gram))] += noise if is_small else np.maximum(noise, LEAST_NOISE_IN_FLOAT32)
    factorise, invert = get_lapack_funcs(("potrf", "potri"), [matrix])
    factor, fault = factorise(matrix, lower=True, overwrite_a=True)
    if fault:
        raise np.linalg.LinAlgError("The features' products are not positive definite.")
    log_determinant = 2 * np.log(factor.diagonal()).sum()
    inverse, _ = invert(factor, lower=True, overwrite_c=True)
    for first in range(0, len(gram), ROWS_AT_ONCE):  # LAPACK fills only one triangle
        band = slice(first, first + ROWS_AT_ONCE)
        inverse[band, band.stop :] = inverse[band.stop :, band].T
        inverse[band, band] += np.tril(inverse[band, band], -1).T
    sums = inverse.sum(axis=1)
    add_outer_product = get_blas_funcs("ger", [inverse])
    inverse = add_outer_product(-1 / sums.sum(), sums, sums, a=inverse, overwrite_a=True)
    return inverse.T, float(log_determinant + np.log(sums.sum()))


def _gains(class_sizes: np.ndarray) -> np.ndarray:
    return np.asarray(1 + SHRINKAGE / np.maximum(class_sizes, 1), np.float32)
