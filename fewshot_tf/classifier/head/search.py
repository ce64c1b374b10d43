"""Finding a linear head's weights, with each example's scores had it been held out.

Ridge has a closed form for those scores, and also says which labels to doubt. The other heads are
cross-validated.
"""

import warnings
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from scipy.special import softmax

from fewshot_tf.classifier.head.blocks import StandardBlocks
from fewshot_tf.classifier.head.heads import HeadChoice
from fewshot_tf.classifier.head.holdout import (
    FOLDS,
    HeldOutScores,
    Holdout,
    best_scale,
    enough_of,
)
from fewshot_tf.classifier.head.ridge import KernelRidge
from fewshot_tf.heads.linear import LinearWeights, WeightedExamples
from pipelines.progress import progress_bar

DOUBTING_ROUNDS = 3
LEAST_TRUST = 0.02
PRIOR_WRONG_SHARE = 0.03
PRIOR_STRENGTH = 20.0
WORTH_A_LOOK = 0.2
MOST_COMPONENTS = 1024
LOGISTIC_STEPS = 60

FoldFeatures = Callable[[np.ndarray], np.ndarray]
"""Gives every example's features, from a mask of the examples that are learnt."""


class ScoredWeights(NamedTuple):
    choice: HeadChoice
    weights: LinearWeights
    """On the centred and weighted features."""
    scores: np.ndarray
    """Each example's scores when it was held out, `[count, classes]`."""


class LabelQuality(NamedTuple):
    """What the other examples make of each example's label."""

    wrong: np.ndarray
    """The probability that its label is wrong."""
    likeliest: np.ndarray
    """The class that the other examples would give it."""
    is_suspect: np.ndarray
    """Whether a person should look at it."""

    @property
    def trust(self) -> np.ndarray:
        return np.maximum(1 - self.wrong, LEAST_TRUST)


def closed_form_ridge(
    standard: StandardBlocks,
    gram: np.ndarray,
    labels: np.ndarray,
    holdout: Holdout,
    choice: HeadChoice,
    judges: np.ndarray | None,
) -> tuple[ScoredWeights, LabelQuality]:
    """The ridge head, and the labels' quality.

    Its held-out scores always trust every label, since a label has a say in how far the others are trusted.

    Args:
        judges: a mask of the examples that decide whether doubted labels should count for less. With None,
            `choice` decides.
    """
    ridge = KernelRidge(gram, labels, choice.penalty, np.ones(len(labels)), holdout.shares)
    plain = _scored_ridge(standard, ridge, holdout.groups, choice)
    opinions = ridge.held_out_scores(np.arange(len(labels)))
    del ridge  # its inverse is large
    quality = _judge_labels(gram, labels, choice.penalty, opinions)
    may_gain = judges is not None and quality.is_suspect.any()
    if not (choice.robust or may_gain):
        return plain, quality
    ridge = KernelRidge(gram, labels, choice.penalty, quality.trust, holdout.shares)
    robust = _scored_ridge(standard, ridge, holdout.groups, choice._replace(robust=True))
    if judges is not None:
        robust_scores = HeldOutScores.of(robust.scores[judges], labels[judges])
        if not robust_scores.beats(HeldOutScores.of(plain.scores[judges], labels[judges])):
            return plain, quality
    return robust._replace(scores=plain.scores), quality


def cross_validated(
    standard: StandardBlocks,
    labels: np.ndarray,
    holdout: Holdout,
    choices: list[HeadChoice],
    trust: np.ndarray,
    fold_features: FoldFeatures | None,
) -> ScoredWeights:
    """The best of heads that weigh the blocks alike. The first wins unless another is clearly better.

    Trust shapes only the final head, so that a held-out label has no say in its own prediction.
    """
    scales = standard.scales(choices[0].weights)
    all_rows = (standard.features - standard.mean) * scales
    axes = None
    components = min(len(all_rows), MOST_COMPONENTS)
    if not fold_features and components < all_rows.shape[1]:
        from sklearn.utils.extmath import randomized_svd

        axes = randomized_svd(all_rows, components, n_iter=1, random_state=0)[2].T
        all_rows = all_rows @ axes
    # Penalties are in units of the mean variance over one backbone's output.
    penalty_unit = all_rows.shape[1] / standard.blocks[0].size

    def rows_when_learning(learnt: np.ndarray) -> np.ndarray:
        rows = (fold_features(learnt) - standard.mean) * scales if fold_features else all_rows
        return rows.astype(np.float64)

    held_out = holdout.can_hold_out
    scores = np.zeros((len(choices), len(labels), labels.max() + 1), np.float32)
    with progress_bar("Cross-validating", FOLDS * len(choices), "head") as bar:
        for fold in np.unique(holdout.folds[held_out]):
            learnt = holdout.folds != fold
            rows = rows_when_learning(learnt)
            examples = weighted_examples(rows[learnt], labels[learnt], np.ones(learnt.sum()))
            for number, choice in enumerate(choices):
                scores[number, ~learnt] = solve(choice, examples, penalty_unit).scores(rows[~learnt])
                bar.update()
    best = 0
    if len(choices) > 1:
        results = [HeldOutScores.of(head_scores[held_out], labels[held_out]) for head_scores in scores]
        lowest = int(np.argmin([result.losses.mean() for result in results]))
        best = lowest if results[lowest].beats(results[0]) else 0
    examples = weighted_examples(rows_when_learning(np.ones(len(labels), bool)), labels, trust)
    kernel, bias = solve(choices[best], examples, penalty_unit)
    weights = LinearWeights(kernel if axes is None else axes @ kernel, bias)
    return ScoredWeights(choices[best], weights, scores[best])


def weighted_examples(rows: np.ndarray, labels: np.ndarray, trust: np.ndarray) -> WeightedExamples:
    """The examples as `solve` takes them. The heads that are solved for them share one decomposition."""
    return WeightedExamples(rows, np.eye(labels.max() + 1)[labels] * trust[:, None])


def solve(choice: HeadChoice, examples: WeightedExamples, penalty_unit: float = 1.0) -> LinearWeights:
    """The weights of a head that is fitted fold by fold."""
    solvers = {
        "prototypes": WeightedExamples.prototypes,
        "whitened": WeightedExamples.whitened,
        "ridge": _ridge,
        "logistic": _logistic,
    }
    return solvers[choice.name](examples, choice.penalty * penalty_unit)


def _ridge(examples: WeightedExamples, penalty: float) -> LinearWeights:
    rows = examples.centred
    labels = examples.targets.argmax(axis=1)
    ridge = KernelRidge(
        rows @ rows.T, labels, penalty * len(rows) * examples.spread.mean_variance, examples.weights[:, 0]
    )
    return examples.uncentred(rows.T @ ridge.coefficients, 0.0)


def _logistic(examples: WeightedExamples, penalty: float) -> LinearWeights:
    from sklearn.exceptions import ConvergenceWarning
    from sklearn.linear_model import LogisticRegression

    # The loss curves about 1/classes as sharply as ridge's, so the penalty is scaled to match.
    classes = len(examples.priors)
    scale = np.sqrt(classes / (penalty * examples.spread.mean_variance))
    regression = LogisticRegression(C=1.0, max_iter=LOGISTIC_STEPS, tol=1e-3)
    with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
        warnings.filterwarnings("ignore", "The number of unique classes")
        rows = np.float32(examples.centred * scale)
        regression.fit(rows, examples.targets.argmax(axis=1), examples.weights[:, 0])
    kernel = regression.coef_.T * scale
    bias = regression.intercept_
    if classes == 2:  # it gives one score, for the second class
        kernel = kernel * [-0.5, 0.5]
        bias = bias * [-0.5, 0.5]
    return examples.uncentred(kernel, bias)


def _scored_ridge(
    standard: StandardBlocks, ridge: KernelRidge, groups: np.ndarray, choice: HeadChoice
) -> ScoredWeights:
    kernel = standard.combined(ridge.coefficients, choice.weights)
    weighted_mean = ridge.weights.astype(np.float32) @ standard.features
    centre = (weighted_mean - standard.mean) * standard.scales(choice.weights)
    return ScoredWeights(choice, LinearWeights(kernel, -centre @ kernel), ridge.held_out_scores(groups))


def _judge_labels(gram: np.ndarray, labels: np.ndarray, penalty: float, opinions: np.ndarray) -> LabelQuality:
    """Weigh each label against the other examples' opinion, and estimate the share of wrong ones as well.

    `opinions` are the held-out scores while every label is trusted.
    """
    count = len(labels)
    quality = LabelQuality(np.zeros(count), labels, np.zeros(count, bool))
    judged = np.bincount(labels)[labels] > 1  # a class's only example has nothing to be judged by
    if not judged.any():
        return quality
    wrong_share = PRIOR_WRONG_SHARE
    for number in range(DOUBTING_ROUNDS):
        if number:
            opinions = KernelRidge(gram, labels, penalty, quality.trust).held_out_scores(np.arange(count))
        wrong = np.zeros(count)
        wrong[judged] = _chance_of_wrong(opinions[judged], labels[judged], wrong_share)
        wrong_share = (wrong.sum() + PRIOR_STRENGTH * PRIOR_WRONG_SHARE) / (judged.sum() + PRIOR_STRENGTH)
        likeliest = opinions.argmax(axis=1)
        quality = LabelQuality(wrong, likeliest, (wrong > WORTH_A_LOOK) & (likeliest != labels))
        if not quality.is_suspect.any():
            break
    return quality


def _chance_of_wrong(scores: np.ndarray, labels: np.ndarray, wrong_share: float) -> np.ndarray:
    """Bayes's rule, where a wrong label is any other class's with equal chance."""
    classes = scores.shape[1]
    sample = enough_of(np.arange(len(labels)), classes)

    def if_right_and_if_wrong(probabilities: np.ndarray, given: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        of_label = probabilities[np.arange(len(given)), given].astype(np.float64)
        return (1 - wrong_share) * of_label, wrong_share * (1 - of_label) / (classes - 1)

    def loss(probabilities: np.ndarray) -> float:
        if_right, if_wrong = if_right_and_if_wrong(probabilities, labels[sample])
        return -np.log(if_right + if_wrong).mean()

    scale = np.float32(best_scale(scores[sample], loss))
    if_right, if_wrong = if_right_and_if_wrong(softmax(scores * scale, axis=1), labels)
    return if_wrong / (if_right + if_wrong)
