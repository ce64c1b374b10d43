"""Fitting a head, and scoring it on held-out examples: ridge in closed form, and the others fold by fold."""

from typing import NamedTuple

import numpy as np

from fewshot_tf.classifier.blocks import StandardBlocks
from fewshot_tf.classifier.heads import HeadChoice, weighted
from fewshot_tf.classifier.kernel_ridge import KernelRidge
from fewshot_tf.classifier.validation import (
    FOLDS,
    NEVER_HELD_OUT,
    WithSupport,
    assign_folds,
    best_trial,
    trial_of,
)
from fewshot_tf.heads.linear import LinearWeights
from pipelines.progress import progress_bar

MOST_COMPONENTS = 1024


class ScoredHead(NamedTuple):
    choice: HeadChoice
    linear: LinearWeights
    """On the centred and weighted features."""
    scores: np.ndarray
    """Each example's, when it was held out, `[count, classes]`."""


def closed_form_ridge(
    standard: StandardBlocks, ridge: KernelRidge, units: np.ndarray, choice: HeadChoice
) -> ScoredHead:
    duals = np.float32(ridge.duals) * ridge.gains
    # The duals sum to 0, so a block is centred only to spare float32 the cancellation.
    parts = [(standard.features[:, span] - standard.mean[span]).T @ duals for span in standard.spans]
    kernel = np.concatenate(parts) * (scales := standard.scales(choice.weights))[:, None]
    centre = (np.float32(ridge.weights) @ standard.features - standard.mean) * scales
    return ScoredHead(choice, LinearWeights(kernel, -centre @ kernel), ridge.held_out_scores(units))


def cross_validated(
    standard: StandardBlocks,
    labels: np.ndarray,
    units: np.ndarray,
    choices: list[HeadChoice],
    trust: np.ndarray,
    with_support: WithSupport | None,
) -> ScoredHead:
    """The best of heads that weigh the blocks alike. A fold's heads share one decomposition.

    Trust shapes only the final head, so that a held-out label has no say in its own prediction.
    """
    folds, scales = assign_folds(labels, units), standard.scales(choices[0].weights)
    rows, axes = (standard.features - standard.mean) * scales, None
    if not with_support and (most := min(len(rows), MOST_COMPONENTS)) < rows.shape[1]:
        from sklearn.utils.extmath import randomized_svd

        axes = randomized_svd(rows, most, n_iter=1, random_state=0)[2].T
        rows = rows @ axes
    # Penalties are in units of the mean variance over one backbone's output.
    unit = rows.shape[1] / standard.blocks[0].size

    def features(kept: np.ndarray) -> np.ndarray:
        return np.asarray((with_support(kept) - standard.mean) * scales if with_support else rows, float)

    scores = np.zeros((len(choices), len(labels), labels.max() + 1), np.float32)
    with progress_bar("Cross-validating", FOLDS * len(choices), "head") as bar:
        for fold in np.unique(folds[held_out := folds != NEVER_HELD_OUT]):
            own = features(kept := folds != fold)
            examples = weighted(own[kept], labels[kept])
            for own_scores, choice in zip(scores, choices, strict=True):
                own_scores[~kept] = choice.fit(examples, unit).scores(own[~kept])
                bar.update()
    best = 0
    if held_out.any() and len(choices) > 1:
        trials = [
            trial_of(one, own[held_out], labels[held_out]) for one, own in zip(choices, scores, strict=True)
        ]
        best = choices.index(best_trial(trials).choice)
    examples = weighted(features(np.ones(len(labels), bool)), labels, trust)
    kernel, bias = choices[best].fit(examples, unit)
    return ScoredHead(
        choices[best], LinearWeights(kernel if axes is None else axes @ kernel, bias), scores[best]
    )
