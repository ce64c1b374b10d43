"""The heads that `fit` chooses among. Each is linear in the features, and sees one picture at a time."""

import functools
import warnings
from typing import NamedTuple

import numpy as np

LOGISTIC_STEPS = 60


class HeadChoice(NamedTuple):
    name: str
    penalty: float
    robust: bool = False
    """Examples count for less the more their label is doubted."""


class Linear(NamedTuple):
    kernel: np.ndarray
    """`[dim, classes]`"""
    bias: np.ndarray

    def scores(self, features: np.ndarray) -> np.ndarray:
        return features @ self.kernel + self.bias


class WeightedExamples:
    """Features `[count, dim]` to fit heads to. Each class weighs the same, however many examples it has.

    Penalties are in units of the features' mean variance, so one grid serves every backbone.
    """

    def __init__(self, features: np.ndarray, labels: np.ndarray, trust: np.ndarray | None = None) -> None:
        trust = np.ones(len(labels)) if trust is None else trust
        class_totals = np.bincount(labels, trust)
        self.labels, self.classes = labels, len(class_totals)
        self.weights = trust / class_totals[labels] / self.classes
        self.targets = np.eye(self.classes)[labels]
        self.mean = self.weights @ features
        self.centred = features - self.mean
        self.prototypes = self.classes * (self.targets.T * self.weights) @ self.centred

    def fit(self, name: str, penalty: float) -> Linear:
        kernel, bias = getattr(self, f"_{name}")(penalty)
        return Linear(kernel, bias - self.mean @ kernel)

    def left_out_scores(self, penalty: float) -> np.ndarray:
        """Each example's ridge scores had it been left out, `[count, classes]`, in closed form."""
        own_pull = np.sum(self.centred * self._spread.solve(self.centred.T, penalty).T, axis=1)
        leverage = (self.weights * (1 + own_pull))[:, None]
        fitted = self.fit("ridge", penalty).scores(self.centred + self.mean)
        return (fitted - leverage * self.targets) / np.maximum(1 - leverage, 1e-9)

    def _prototypes(self, _: float) -> Linear:
        return Linear(self.prototypes.T, -np.sum(self.prototypes**2, axis=1) / 2)

    def _whitened(self, penalty: float) -> Linear:
        """Cosines to the prototypes, where directions in which a class varies count for less."""
        kernel = self._spread_within_classes.solve(self.prototypes.T, penalty)
        lengths = np.sqrt(np.maximum(np.sum(kernel * self.prototypes.T, axis=0), 1e-12))
        return Linear(kernel / lengths, np.zeros(self.classes))

    def _ridge(self, penalty: float) -> Linear:
        kernel = self._spread.solve(self.prototypes.T / self.classes, penalty)
        return Linear(kernel, np.full(self.classes, 1 / self.classes))

    def _logistic(self, penalty: float) -> Linear:
        from sklearn.exceptions import ConvergenceWarning
        from sklearn.linear_model import LogisticRegression

        # The loss curves about 1/classes as sharply as ridge's, so the penalty is scaled to match.
        strength = self.classes / (penalty * self._spread.mean_variance)
        scale = np.sqrt(strength)
        with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
            warnings.filterwarnings("ignore", "The number of unique classes")
            solved = LogisticRegression(C=1.0, max_iter=LOGISTIC_STEPS, tol=1e-3).fit(
                (self.centred * scale).astype(np.float32), self.labels, self.weights
            )
        kernel, bias = solved.coef_.T * scale, solved.intercept_
        if self.classes == 2:  # it gives one score, for the second class
            kernel, bias = kernel * [-0.5, 0.5], bias * [-0.5, 0.5]
        return Linear(kernel, bias)

    @functools.cached_property
    def _spread(self) -> "_Covariance":
        return _Covariance(self.centred, self.weights)

    @functools.cached_property
    def _spread_within_classes(self) -> "_Covariance":
        return _Covariance(self.centred - self.prototypes[self.labels], self.weights)


class _Covariance:
    """Of weighted rows, decomposed once for any number of penalties."""

    def __init__(self, rows: np.ndarray, weights: np.ndarray) -> None:
        rows = rows * np.sqrt(weights)[:, None]
        # Whichever of the two products is smaller; an unpooled map has thousands of dimensions.
        is_wide = len(rows) < rows.shape[1]
        variances, axes = np.linalg.eigh(rows @ rows.T if is_wide else rows.T @ rows)
        self.variances = np.maximum(variances, 0)[:, None]
        self.scaled_axes = rows.T @ axes if is_wide else axes * np.sqrt(self.variances.T)
        self.mean_variance = max(self.variances.sum() / rows.shape[1], 1e-9)

    def solve(self, columns: np.ndarray, penalty: float) -> np.ndarray:
        """(covariance + penalty × mean variance × I)⁻¹ columns, by Woodbury's identity."""
        ridge = penalty * self.mean_variance
        return (
            columns - self.scaled_axes @ (self.scaled_axes.T @ columns / (self.variances + ridge))
        ) / ridge
