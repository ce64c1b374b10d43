"""The heads that `fit` can be asked for. Each is linear in the features, and sees one picture at a time."""

import warnings
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from fewshot_tf.heads.linear import LinearWeights, WeightedExamples

LOGISTIC_STEPS = 60


class HeadChoice(NamedTuple):
    name: str
    penalty: float
    robust: bool = False
    """Examples count for less the more their label is doubted."""
    weights: Sequence[float] = ()
    """Of the features' blocks."""

    def fit(self, examples: WeightedExamples, unit: float = 1.0) -> LinearWeights:
        solve = _logistic if self.name == "logistic" else getattr(WeightedExamples, self.name)
        return solve(examples, self.penalty * unit)


def weighted(features: np.ndarray, labels: np.ndarray, trust: np.ndarray | None = None) -> WeightedExamples:
    one_hot = np.eye(labels.max() + 1)[labels]
    return WeightedExamples(features, one_hot if trust is None else one_hot * trust[:, None])


def _logistic(examples: WeightedExamples, penalty: float) -> LinearWeights:
    from sklearn.exceptions import ConvergenceWarning
    from sklearn.linear_model import LogisticRegression

    # The loss curves about 1/classes as sharply as ridge's, so the penalty is scaled to match.
    classes = len(examples.priors)
    scale = np.sqrt(classes / (penalty * examples.spread.mean_variance))
    with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
        warnings.filterwarnings("ignore", "The number of unique classes")
        solved = LogisticRegression(C=1.0, max_iter=LOGISTIC_STEPS, tol=1e-3).fit(
            np.float32(examples.centred * scale), examples.targets.argmax(axis=1), examples.weights[:, 0]
        )
    kernel, bias = solved.coef_.T * scale, solved.intercept_
    if classes == 2:  # it gives one score, for the second class
        kernel, bias = kernel * [-0.5, 0.5], bias * [-0.5, 0.5]
    return examples.uncentred(kernel, bias)
