"""From the examples' features to a calibrated head. It needs only NumPy."""

from typing import NamedTuple

import numpy as np
from threadpoolctl import threadpool_limits

from fewshot_tf.classifier.familiarity import (
    Cosines,
    Spread,
    comparable_prototypes,
    expected_spread,
    familiarity,
)
from fewshot_tf.classifier.heads import HeadChoice, weighted
from fewshot_tf.classifier.label_quality import LabelQuality, judge_labels
from fewshot_tf.classifier.settings import AUTO, LEAST_TO_ESTIMATE, PENALTIES
from fewshot_tf.classifier.validation import (
    NEVER_HELD_OUT,
    Trial,
    WithSupport,
    assign_folds,
    best_trial,
    cross_validate,
    twin_groups,
)

USUAL_BEST = "whitened"
# With nothing to calibrate on, an average example beats its nearest rival class by this many logits.
UNCALIBRATED_MARGIN = 5.0


class DecisionRule(NamedTuple):
    """All that deciding needs. Logits are `features @ kernel + bias`."""

    kernel: np.ndarray
    bias: np.ndarray
    prototypes: np.ndarray
    spread: Spread


class HeadFit(NamedTuple):
    """A fitted linear head with its cross-validation results."""

    rule: DecisionRule
    choice: HeadChoice
    quality: LabelQuality
    groups: np.ndarray
    held_out: np.ndarray
    """A mask of the examples that were held out in turn."""
    trials: list[Trial]
    """Empty if too few could be."""


# The matrices are small, and on a busy machine threads that wait for each other take many times as long.
@threadpool_limits.wrap(limits=1)
def learn(
    features: np.ndarray,
    labels: np.ndarray,
    cosines: Cosines,
    head: str | HeadChoice = AUTO,
    with_support: WithSupport | None = None,
) -> HeadFit:
    """Features are of unit length, `[count, dim]`; labels count from 0.

    A `HeadChoice` is taken as it is, which is quick. `with_support` is for features that depend on the fold.
    """
    features = features.astype(np.float64)
    with_support = with_support or (lambda kept: features)
    quality = judge_labels(features, labels)
    groups = twin_groups(features, labels, cosines.twin)
    folds = assign_folds(labels, groups)
    held_out = folds != NEVER_HELD_OUT
    can_estimate = held_out.sum() >= LEAST_TO_ESTIMATE
    choices = _choices(head, robust=bool(quality.suspects(labels).any()))[: None if can_estimate else 1]
    trials = cross_validate(with_support, labels, folds, choices) if held_out.any() else []
    best = best_trial(trials) if trials else None
    choice = best.choice if best else choices[0]

    trust = quality.trust if choice.robust else np.ones(len(labels))
    support = with_support(np.ones(len(labels), bool))
    linear = choice.fit(weighted(support, labels, trust))
    scale = best.scale if best and can_estimate else _uncalibrated_scale(linear.scores(features))
    familiarities = (
        _held_out_familiarities(with_support, labels, trust, folds, best, cosines) if best else np.zeros(0)
    )
    rule = DecisionRule(
        (scale * linear.kernel).astype(np.float32),
        (scale * linear.bias).astype(np.float32),
        comparable_prototypes(support, labels, trust, cosines).astype(np.float32),
        expected_spread(familiarities, cosines),
    )
    return HeadFit(rule, choice, quality, groups, held_out, trials if can_estimate else [])


def _choices(head: str | HeadChoice, robust: bool) -> list[HeadChoice]:
    """The first is kept unless cross-validation speaks against it."""
    if isinstance(head, HeadChoice):
        return [head]
    names = sorted(PENALTIES, key=lambda name: name != USUAL_BEST) if head == AUTO else [head]
    ways = (False, True) if robust else (False,)
    return [HeadChoice(name, penalty, way) for way in ways for name in names for penalty in PENALTIES[name]]


def _uncalibrated_scale(scores: np.ndarray) -> float:
    runner_up, top = np.sort(scores, axis=1)[:, -2:].T
    return UNCALIBRATED_MARGIN / max(np.mean(top - runner_up), 1e-6)


def _held_out_familiarities(
    with_support: WithSupport,
    labels: np.ndarray,
    trust: np.ndarray,
    folds: np.ndarray,
    trial: Trial,
    cosines: Cosines,
) -> np.ndarray:
    own_folds, to_likeliest = folds[folds != NEVER_HELD_OUT], np.zeros(len(trial.predicted))
    for fold in np.unique(own_folds):
        features = with_support(kept := folds != fold)
        prototypes = comparable_prototypes(features[kept], labels[kept], trust[kept], cosines)
        likeliest = prototypes[trial.predicted[own_folds == fold]]
        to_likeliest[own_folds == fold] = np.sum(features[folds == fold] * likeliest, axis=1)
    return familiarity(to_likeliest, trial.confidences)
