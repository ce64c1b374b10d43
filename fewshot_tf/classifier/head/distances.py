"""How far held-out examples lie from the classes, computed from the examples' products alone."""

import numpy as np
from scipy.linalg import eigh

from fewshot_tf.classifier.head.blocks import LEAST_VARIANCE, StandardBlocks
from fewshot_tf.classifier.head.holdout import Holdout
from fewshot_tf.classifier.head.ridge import members, shared_groups

MOST_AXES = 32
LEAST_TRUST_IN_SAMPLE = 0.5


def size_factors(labels: np.ndarray, trust: np.ndarray) -> np.ndarray:
    """A new picture lies 1 + 1/n times as far from the mean of n as from its class's true mean."""
    return 1 / (1 + np.bincount(labels, trust**2) / np.bincount(labels, trust) ** 2)


def held_out_distances(
    gram: np.ndarray, labels: np.ndarray, trust: np.ndarray, groups: np.ndarray
) -> np.ndarray:
    """Squared distances from each example to each class's mean without its group, `[count, classes]`.

    They make up for the classes' sizes, and are infinite where nothing of a class is left.
    """
    squares = gram.diagonal()
    totals = np.bincount(labels, trust)
    square_totals = np.bincount(labels, trust**2)
    to_sums = (members(labels, np.asarray(trust, np.float32)) @ gram).T
    to_class_sum = to_sums[np.arange(len(labels)), labels].astype(np.float64)
    sum_squares = np.bincount(labels, trust * to_class_sum)
    distances = to_sums * np.float32(-2 / totals) + np.float32(sum_squares / totals**2) + squares[:, None]
    distances *= np.float32(size_factors(labels, trust))

    def to_rest(
        square: np.ndarray,
        to_sum: np.ndarray,
        sum_square: np.ndarray,
        total: np.ndarray,
        square_total: np.ndarray,
    ) -> np.ndarray:
        """The distance to the mean of what is left of a class, from the sums over what is left."""
        divisor = np.maximum(total, 1e-9)
        distance = square - 2 * to_sum / divisor + sum_square / divisor**2
        return np.where(total > 1e-9, distance / (1 + np.maximum(square_total, 0) / divisor**2), np.inf)

    # First as if each example were alone in its group.
    distances[np.arange(len(labels)), labels] = to_rest(
        squares,
        to_sum=to_class_sum - trust * squares,
        sum_square=sum_squares[labels] - trust * (2 * to_class_sum - trust * squares),
        total=totals[labels] - trust,
        square_total=square_totals[labels] - trust**2,
    )
    for rows in shared_groups(groups):
        classes = np.unique(labels[rows])
        left_out = (labels[rows, None] == classes) * trust[rows, None]  # [rows, classes]
        to_whole = to_sums[np.ix_(rows, classes)]
        to_left_out = gram[np.ix_(rows, rows)] @ left_out
        distances[np.ix_(rows, classes)] = to_rest(
            squares[rows, None],
            to_sum=to_whole - to_left_out,
            sum_square=sum_squares[classes] - np.sum(left_out * (2 * to_whole - to_left_out), axis=0),
            total=totals[classes] - left_out.sum(axis=0),
            square_total=square_totals[classes] - np.square(left_out).sum(axis=0),
        )
    return np.maximum(distances, 0, out=distances)


class UsualVariation:
    """The ways in which a class's pictures usually differ, such as light and background.

    A picture that is far from its class in those ways is less strange than one that is as far in a new way.
    This is Mahalanobis's distance, with the main axes of the classes' pooled scatter shrunk to the least of
    them. The axes are learnt from the trusted examples of `sample`.
    """

    def __init__(
        self, gram: np.ndarray, labels: np.ndarray, trust: np.ndarray, holdout: Holdout, sample: np.ndarray
    ) -> None:
        self.labels = labels
        self.trust = trust
        self.holdout = holdout
        self.sample = sample[trust[sample] >= LEAST_TRUST_IN_SAMPLE]
        self.products = gram[:, self.sample]

    def axes(self, standard: StandardBlocks, scales: np.ndarray) -> np.ndarray:
        """`[dim, axes]`. A difference's squared products with these are the usual part of its square."""
        rows = (standard.features[self.sample] - standard.mean) * scales
        return rows.T @ self._coefficients(np.ones(len(self.sample), bool))

    def held_out_parts(self, rows: np.ndarray, classes: np.ndarray) -> np.ndarray:
        """That part of these examples' distances to those classes, by axes that their fold did not shape."""
        folds = self.holdout.folds
        parts = np.zeros(len(rows))
        for fold in np.unique(folds[rows]):
            kept = folds[self.sample] != fold
            along = self.products[:, kept] @ self._coefficients(kept)
            distances = held_out_distances(along @ along.T, self.labels, self.trust, self.holdout.groups)
            in_fold = folds[rows] == fold
            parts[in_fold] = distances[rows[in_fold], classes[in_fold]]
        return parts

    def _coefficients(self, kept: np.ndarray) -> np.ndarray:
        """The axes, as combinations of the sample's kept rows."""
        rows = self.sample[kept]
        count = len(rows)
        freedom = count - len(set(self.labels[rows]))
        if not freedom:
            return np.zeros((count, 0), np.float32)
        same_class = self.labels[rows, None] == self.labels[rows]
        centring = np.float32(np.eye(count) - same_class / same_class.sum(axis=1))
        scatter = centring @ self.products[np.ix_(rows, kept)] @ centring
        variances, vectors = eigh(scatter, subset_by_index=(count - min(freedom, MOST_AXES), count - 1))
        # The floor keeps rounding from being magnified where a class's pictures are all alike.
        variances = variances.clip(LEAST_VARIANCE)
        return centring @ vectors * (np.sqrt(variances - variances[0]) / variances)
