"""How much each block of the features counts. The examples choose, by a Gaussian process's evidence.

The labels are modelled as one-hot rows drawn from a process whose kernel is a weighted sum of the blocks'
linear kernels, plus noise. The weights and the noise maximise the marginal likelihood (Rasmussen and
Williams, 2006, chapter 5) under a log-normal prior, which decides where the examples cannot.
"""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
from scipy.optimize import minimize

from fewshot_tf.classifier.kernel_ridge import centring_inverse

OUTPUT_PRIOR, PRIOR_DEVIATION, PRIOR_PENALTY, LEAST_PENALTY = 15.0, 1.5, 0.1, 1e-3
MOST_STEPS = 25
# Of a block's mean square. Differences below it are rounding, which must not be magnified.
LEAST_VARIANCE = 1e-4


class Block(NamedTuple):
    name: str
    size: int
    is_output: bool = True
    """A backbone's own output, and not a statistic of its layers."""


def spans(blocks: Sequence[Block]) -> list[slice]:
    ends = np.cumsum([block.size for block in blocks]).tolist()
    return [slice(end - block.size, end) for block, end in zip(blocks, ends, strict=True)]


def prior_weights(blocks: Sequence[Block]) -> np.ndarray:
    weights = np.array([OUTPUT_PRIOR if block.is_output else 1.0 for block in blocks])
    return weights / weights.sum()


class StandardBlocks:
    """The examples' features, with each block centred and at a total variance of 1."""

    def __init__(self, features: np.ndarray, blocks: Sequence[Block]) -> None:
        self.features, self.blocks, self.spans = features, blocks, spans(blocks)
        self.mean = features.mean(axis=0, dtype=np.float64).astype(np.float32)
        squares = np.einsum("nd,nd->d", features, features).astype(np.float64) / len(features)
        totals = np.array([[squares[span].sum(), np.square(self.mean[span]).sum()] for span in self.spans])
        self.variances = np.maximum(totals[:, 0] - totals[:, 1], LEAST_VARIANCE * totals[:, 0] + 1e-12)

    def scales(self, weights: Sequence[float] | np.ndarray) -> np.ndarray:
        """What each centred column is multiplied by, `[dim]`."""
        sizes = [block.size for block in self.blocks]
        return np.sqrt(np.asarray(weights) / self.variances).repeat(sizes).astype(np.float32)

    def weighted(
        self, weights: Sequence[float] | np.ndarray, rows: np.ndarray | slice = slice(None)
    ) -> np.ndarray:
        """`[rows, dim]`, without the blocks that weigh nothing."""
        scales = self.scales(weights)
        kept = slice(None) if scales.all() else np.flatnonzero(scales)
        centred = self.features[rows][:, kept] - self.mean[kept]
        return np.multiply(centred, scales[kept], out=centred)

    def gram(self, weights: Sequence[float] | np.ndarray) -> np.ndarray:
        """The products of the weighted rows, `[count, count]`."""
        rows = self.weighted(weights)
        return rows @ rows.T

    def block_grams(self, rows: np.ndarray) -> Iterator[np.ndarray]:
        for span, variance in zip(self.spans, self.variances, strict=True):
            centred = self.features[rows, span] - self.mean[span]
            yield centred @ centred.T / np.float32(variance)


def weigh_blocks(standard: StandardBlocks, labels: np.ndarray, rows: np.ndarray) -> tuple[np.ndarray, float]:
    """The blocks' weights, which sum to 1, and the ridge penalty, judged on the examples at these rows."""
    prior = np.log([*prior_weights(standard.blocks), PRIOR_PENALTY])
    classes, labels = np.unique(labels[rows], return_inverse=True)
    if len(classes) < 2:
        return prior_weights(standard.blocks), PRIOR_PENALTY
    count, targets = len(rows), np.eye(len(classes))[labels]
    grams = np.array([gram.ravel() for gram in standard.block_grams(rows)])

    def cost(logs: np.ndarray) -> tuple[float, np.ndarray]:
        """Minus the log posterior, with the kernel's overall scale solved for; and its gradient."""
        terms = np.exp(logs)
        gram = (np.float32(terms[:-1]) @ grams).reshape(count, count)
        inverse, log_determinant = centring_inverse(gram, terms[-1] + LEAST_PENALTY * terms[:-1].sum())
        duals = inverse @ targets
        misfit = np.sum(duals * targets)
        slope = inverse - (count - 1) / misfit * duals @ duals.T
        slopes = np.append(grams @ np.float32(slope.ravel()) + LEAST_PENALTY * slope.trace(), slope.trace())
        outputs, pull = (len(classes) - 1) / 2, (logs - prior) / PRIOR_DEVIATION**2
        value = outputs * (log_determinant + (count - 1) * np.log(misfit)) + pull @ (logs - prior) / 2
        return value, outputs * slopes * terms + pull

    bounds = [(middle - 12, middle + 12) for middle in prior]
    options = {"maxiter": MOST_STEPS, "maxfun": 2 * MOST_STEPS, "ftol": 1e-6}
    terms = np.exp(minimize(cost, prior, jac=True, method="L-BFGS-B", bounds=bounds, options=options).x)
    return terms[:-1] / terms[:-1].sum(), float(terms[-1] / terms[:-1].sum() + LEAST_PENALTY)
