"""The ways in which a class's pictures usually differ, such as light and background.

A picture that is far from its class in those ways is less strange than one that is as far in a new way.
This is Mahalanobis's distance, with the main axes of the classes' pooled scatter shrunk to the least of them.
"""

import numpy as np
from scipy.linalg import eigh

from fewshot_tf.classifier.blocks import LEAST_VARIANCE, StandardBlocks
from fewshot_tf.classifier.distances import held_out_distances
from fewshot_tf.classifier.validation import NEVER_HELD_OUT, assign_folds

MOST_AXES, LEAST_TRUST = 32, 0.5


class UsualVariation:
    """Learnt from a bounded sample of the trusted examples. `gram` holds the weighted rows' products."""

    def __init__(
        self, gram: np.ndarray, labels: np.ndarray, trust: np.ndarray, units: np.ndarray, sample: np.ndarray
    ) -> None:
        self.labels, self.trust, self.units = labels, trust, units
        self.sample = sample[trust[sample] >= LEAST_TRUST]
        self.products = gram[:, self.sample]

    def axes(self, standard: StandardBlocks, scales: np.ndarray) -> np.ndarray:
        """`[dim, axes]`. A difference's squared products with these are the usual part of its square."""
        rows = (standard.features[self.sample] - standard.mean) * scales
        return rows.T @ self._coefficients(np.ones(len(self.sample), bool))

    def held_out_parts(self, rows: np.ndarray, classes: np.ndarray) -> np.ndarray:
        """That part of these examples' distances to those classes, by axes that their fold did not shape."""
        folds, parts = assign_folds(self.labels, self.units), np.zeros(len(rows))
        for fold in set(folds[rows].tolist()) - {NEVER_HELD_OUT}:
            kept, own = folds[self.sample] != fold, folds[rows] == fold
            along = self.products[:, kept] @ self._coefficients(kept)
            distances = held_out_distances(along @ along.T, self.labels, self.trust, self.units)
            parts[own] = distances[rows[own], classes[own]]
        return parts

    def _coefficients(self, kept: np.ndarray) -> np.ndarray:
        """The axes, as combinations of the sample's kept rows."""
        rows = self.sample[kept]
        count, freedom = len(rows), len(rows) - len(set(self.labels[rows]))
        if not freedom:
            return np.zeros((count, 0), np.float32)
        mates = self.labels[rows, None] == self.labels[rows]
        centring = np.float32(np.eye(count) - mates / mates.sum(axis=1))
        scatter = centring @ self.products[np.ix_(rows, kept)] @ centring
        variances, vectors = eigh(scatter, subset_by_index=(count - min(freedom, MOST_AXES), count - 1))
        # The floor keeps rounding from being magnified where a class's pictures are all alike.
        variances = variances.clip(LEAST_VARIANCE)
        return centring @ vectors * (np.sqrt(variances - variances[0]) / variances)
