"""Squared distances from examples to the classes' means, from their products with each other alone."""

import numpy as np

from fewshot_tf.classifier.kernel_ridge import members, shared_groups


def size_factors(labels: np.ndarray, trust: np.ndarray) -> np.ndarray:
    """A new picture lies 1 + 1/n times as far from the mean of n as from its class's true mean."""
    return 1 / (1 + np.bincount(labels, trust**2) / np.bincount(labels, trust) ** 2)


def held_out_distances(
    gram: np.ndarray, labels: np.ndarray, trust: np.ndarray, units: np.ndarray
) -> np.ndarray:
    """`[count, classes]`, made up for the classes' sizes. An example's own class is without its unit.

    It is infinite where that leaves nothing.
    """
    everyone, squares = np.arange(len(labels)), gram.diagonal()
    totals, square_totals = np.bincount(labels, trust), np.bincount(labels, trust**2)
    to_sums = (members(labels, np.asarray(trust, np.float32)) @ gram).T
    to_own = to_sums[everyone, labels].astype(np.float64)
    sum_squares = np.bincount(labels, trust * to_own)
    distances = to_sums * np.float32(-2 / totals) + np.float32(sum_squares / totals**2) + squares[:, None]
    distances *= np.float32(size_factors(labels, trust))

    def of_unit(values: np.ndarray) -> np.ndarray:
        return np.bincount(units, values)[units]

    to_unit = trust * squares
    for rows in shared_groups(units):
        to_unit[rows] = gram[np.ix_(rows, rows)] @ trust[rows]
    is_alone = np.bincount(units)[units] == np.bincount(labels)[labels]
    rest = np.where(is_alone, 1, totals[labels] - of_unit(trust))
    rest_square = sum_squares[labels] - of_unit(trust * (2 * to_own - to_unit))
    own = squares - 2 * (to_own - to_unit) / rest + rest_square / rest**2
    own /= 1 + (square_totals[labels] - of_unit(trust**2)) / rest**2
    distances[everyone, labels] = np.where(is_alone, np.inf, own)
    return np.maximum(distances, 0, out=distances)
