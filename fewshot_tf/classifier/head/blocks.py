"""How much each block of the features counts. The examples choose, by a Gaussian process's evidence.

The targets are modelled as drawn from a process whose kernel is a weighted sum of the blocks' linear
kernels, plus noise. The weights and the noise maximise the marginal likelihood (Rasmussen and Williams,
2006, chapter 5) under a log-normal prior, which decides where the examples cannot.
"""

from collections.abc import Sequence

import numpy as np
from scipy.optimize import minimize

from fewshot_tf.classifier.features.layout import Block, spans
from fewshot_tf.classifier.head.ridge import centring_inverse

# Beforehand, a backbone's output counts this many times as much as a statistic of one of its layers.
OUTPUT_PRIOR = 15.0
PRIOR_DEVIATION = 1.5
PRIOR_PENALTY = 0.1
LEAST_PENALTY = 1e-3
MOST_STEPS = 25
# Of a block's mean square. Differences below it are rounding, which must not be magnified.
LEAST_VARIANCE = 1e-4

Weights = Sequence[float] | np.ndarray


class StandardBlocks:
    """The examples' features, with each block centred and brought to a total variance of 1."""

    def __init__(self, features: np.ndarray, blocks: Sequence[Block]) -> None:
        self.blocks = blocks
        self.spans = spans(blocks)
        self.features = features[:, : self.spans[-1].stop]
        self.mean = self.features.mean(axis=0, dtype=np.float64).astype(np.float32)
        squares = np.einsum("nd,nd->d", self.features, self.features).astype(np.float64) / len(features)
        mean_squares = np.array([squares[span].sum() for span in self.spans])
        squared_means = np.array([np.square(self.mean[span]).sum() for span in self.spans])
        self.variances = np.maximum(mean_squares - squared_means, LEAST_VARIANCE * mean_squares + 1e-12)

    @property
    def prior_weights(self) -> np.ndarray:
        weights = np.array([OUTPUT_PRIOR if block.is_output else 1.0 for block in self.blocks])
        return weights / weights.sum()

    def scales(self, weights: Weights) -> np.ndarray:
        """What each centred column is multiplied by, `[dim]`."""
        sizes = [block.size for block in self.blocks]
        return np.sqrt(np.asarray(weights) / self.variances).repeat(sizes).astype(np.float32)

    def rows(self, weights: Weights) -> np.ndarray:
        """The centred and weighted features, without the blocks that weigh nothing."""
        scales = self.scales(weights)
        columns = slice(None) if scales.all() else np.flatnonzero(scales)
        rows = self.features[:, columns] - self.mean[columns]
        rows *= scales[columns]
        return rows

    def output_rows(self) -> np.ndarray:
        """`rows` of the backbones' own outputs alone, which no label has shaped."""
        return self.rows(self.prior_weights * [block.is_output for block in self.blocks])

    def gram(self, weights: Weights) -> np.ndarray:
        """The products of the weighted rows, `[count, count]`."""
        rows = self.rows(weights)
        return rows @ rows.T

    def combined(self, coefficients: np.ndarray, weights: Weights) -> np.ndarray:
        """The weighted rows' transpose times `coefficients`, without holding all the rows at once."""
        parts = [(self.features[:, span] - self.mean[span]).T @ coefficients for span in self.spans]
        return np.concatenate(parts) * self.scales(weights)[:, None]

    def block_grams(self, sample: np.ndarray) -> np.ndarray:
        """Each block's products among these examples, `[blocks, count × count]`."""
        grams = []
        for span, variance in zip(self.spans, self.variances, strict=True):
            centred = self.features[sample, span] - self.mean[span]
            grams.append((centred @ centred.T).ravel() / np.float32(variance))
        return np.array(grams)


def weigh_blocks(
    standard: StandardBlocks, labels: np.ndarray, sample: np.ndarray
) -> tuple[np.ndarray, float]:
    """The blocks' weights, which sum to 1, and the ridge penalty, as the sampled examples judge them."""
    classes, sample_labels = np.unique(labels[sample], return_inverse=True)
    if len(classes) < 2:
        return standard.prior_weights, PRIOR_PENALTY
    prior = np.log([*standard.prior_weights, PRIOR_PENALTY])
    count = len(sample)
    targets = np.eye(len(classes))[sample_labels]
    half_outputs = (len(classes) - 1) / 2
    grams = standard.block_grams(sample)

    def cost(logs: np.ndarray) -> tuple[float, np.ndarray]:
        """Minus the log posterior, with the kernel's overall scale solved for; and its gradient."""
        terms = np.exp(logs)
        weights, noise = terms[:-1], terms[-1]
        gram = (weights.astype(np.float32) @ grams).reshape(count, count)
        inverse, log_determinant = centring_inverse(gram, noise + LEAST_PENALTY * weights.sum())
        duals = inverse @ targets
        misfit = np.sum(duals * targets)
        gram_slope = inverse - (count - 1) / misfit * duals @ duals.T
        noise_slope = gram_slope.trace()
        weight_slopes = grams @ gram_slope.ravel().astype(np.float32) + LEAST_PENALTY * noise_slope
        pull = (logs - prior) / PRIOR_DEVIATION**2
        value = half_outputs * (log_determinant + (count - 1) * np.log(misfit)) + pull @ (logs - prior) / 2
        return value, half_outputs * np.append(weight_slopes, noise_slope) * terms + pull

    bounds = [(middle - 12, middle + 12) for middle in prior]
    options = {"maxiter": MOST_STEPS, "maxfun": 2 * MOST_STEPS, "ftol": 1e-6}
    best = np.exp(minimize(cost, prior, jac=True, method="L-BFGS-B", bounds=bounds, options=options).x)
    total = best[:-1].sum()
    return best[:-1] / total, float(best[-1] / total + LEAST_PENALTY)
