"""Linear heads in closed form, in which each class weighs the same however many examples it has.

The same lines fit a classifier in NumPy and score episodes in TensorFlow: they use only what both
spell alike, from the module `xp`. Leading axes, such as `[tasks, views]`, are carried through.
"""

import functools
from types import ModuleType
from typing import Any, NamedTuple

import numpy as np

Array = Any


class LinearWeights(NamedTuple):
    kernel: Array
    """`[dim, classes]`"""
    bias: Array
    """`[classes]`"""

    def scores(self, features: Array) -> Array:
        return features @ self.kernel + self.bias[..., None, :]


class WeightedExamples:
    """Features `[count, dim]`, and one-hot rows `[count, classes]` that are scaled by each example's trust.

    Penalties are in units of the features' mean variance, so one grid serves every backbone.
    """

    def __init__(self, features: Array, memberships: Array, xp: ModuleType = np) -> None:
        transposed = xp.linalg.matrix_transpose
        self.xp = xp
        self.targets = xp.sign(memberships)
        totals = xp.einsum("...nc->...c", memberships)
        self.priors = xp.sign(totals) / xp.einsum("...c->...", xp.sign(totals))[..., None]
        shares = memberships / xp.maximum(totals, 1e-12)[..., None, :]
        self.weights = shares @ self.priors[..., None]  # [count, 1]
        self.mean = transposed(self.weights) @ features
        self.centred = features - self.mean
        self.means = transposed(self.centred) @ shares  # [dim, classes]

    def prototypes(self, penalty: float = 0.0) -> LinearWeights:
        return self.uncentred(self.means, -self._dots(self.means) / 2)

    def whitened(self, penalty: float) -> LinearWeights:
        """Cosines to the prototypes, where directions in which a class varies count for less."""
        kernel = self.spread_within_classes.solve(self.means, penalty)
        lengths = self.xp.sqrt(self.xp.maximum(self._dots(kernel), 1e-12))
        return self.uncentred(kernel / lengths[..., None, :], 0.0)

    def ridge(self, penalty: float) -> LinearWeights:
        kernel = self.spread.solve(self.means * self.priors[..., None, :], penalty)
        return self.uncentred(kernel, self.priors)

    def uncentred(self, kernel: Array, bias: Array) -> LinearWeights:
        """Weights for the centred features, as weights for the features themselves."""
        return LinearWeights(kernel, bias - (self.mean @ kernel)[..., 0, :])

    @functools.cached_property
    def spread(self) -> "Covariance":
        return Covariance(self.centred * self.xp.sqrt(self.weights), self.xp)

    @functools.cached_property
    def spread_within_classes(self) -> "Covariance":
        residuals = self.centred - self.targets @ self.xp.linalg.matrix_transpose(self.means)
        return Covariance(residuals * self.xp.sqrt(self.weights), self.xp)

    def _dots(self, columns: Array) -> Array:
        """Each class's column times its mean."""
        return self.xp.einsum("...dc,...dc->...c", columns, self.means)


class Covariance:
    """RᵀR of rows R, decomposed once for any number of penalties."""

    def __init__(self, rows: Array, xp: ModuleType) -> None:
        self.xp = xp
        columns = xp.linalg.matrix_transpose(rows)
        count, dim = rows.shape[-2:]
        # Whichever of the two products is smaller; an unpooled map has thousands of dimensions.
        is_wide = count is None or count < dim
        variances, axes = xp.linalg.eigh(rows @ columns if is_wide else columns @ rows)
        self.variances = xp.maximum(variances, 0.0)
        self.scaled_axes = columns @ axes if is_wide else axes * xp.sqrt(self.variances)[..., None, :]
        self.mean_variance = xp.maximum(xp.einsum("...k->...", self.variances) / dim, 1e-9)

    def solve(self, columns: Array, penalty: float) -> Array:
        """(covariance + penalty × mean variance × I)⁻¹ columns, by Woodbury's identity."""
        ridge = penalty * self.mean_variance[..., None, None]
        loadings = self.xp.linalg.matrix_transpose(self.scaled_axes) @ columns
        return (columns - self.scaled_axes @ (loadings / (self.variances[..., None] + ridge))) / ridge
