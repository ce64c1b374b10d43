"""From the examples' features to a calibrated head. It needs only NumPy."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from threadpoolctl import threadpool_limits

from fewshot_tf.classifier.blocks import Block, StandardBlocks, prior_weights, weigh_blocks
from fewshot_tf.classifier.distances import held_out_distances, size_factors
from fewshot_tf.classifier.familiarity import Spread, familiarity, spread_of
from fewshot_tf.classifier.head_search import ScoredHead, closed_form_ridge, cross_validated
from fewshot_tf.classifier.heads import HeadChoice
from fewshot_tf.classifier.kernel_ridge import MOST_IN_FLOAT64, KernelRidge, members
from fewshot_tf.classifier.label_quality import LabelQuality, judge_labels
from fewshot_tf.classifier.name_weight import NameHead, weigh_names
from fewshot_tf.classifier.rules import DecisionRule
from fewshot_tf.classifier.settings import AUTO, LEAST_TO_ESTIMATE, PENALTIES
from fewshot_tf.classifier.usual_variation import UsualVariation
from fewshot_tf.classifier.validation import (
    Trial,
    WithSupport,
    beats,
    held_out_units,
    independent_sample,
    trial_of,
    twin_groups,
)
from pipelines.progress import progress_bar

# With nothing to calibrate on, an average example beats its nearest rival class by this many logits.
UNCALIBRATED_MARGIN = 9.0
STAGES = 4


class HeadFit(NamedTuple):
    """A fitted linear head with its cross-validation results."""

    rule: DecisionRule
    choice: HeadChoice
    quality: LabelQuality
    groups: np.ndarray
    held_out: np.ndarray
    """A mask of the examples that were held out in turn."""
    trial: Trial | None
    """None if too few could be."""
    name_weight: float
    distances: np.ndarray
    """From each example to each class, as `held_out_distances` gives them."""


def learn(
    features: np.ndarray,
    labels: np.ndarray,
    blocks: Sequence[Block] = (),
    head: str | HeadChoice = AUTO,
    with_support: WithSupport | None = None,
    names: NameHead | None = None,
    untouched: np.ndarray | None = None,
) -> HeadFit:
    """Features are float32 `[count, dim]`; labels count from 0.

    Args:
        head: a `HeadChoice` is taken as it is, which is quick.
        with_support: for features that depend on the fold.
        untouched: a mask of the examples that the backbone was not trained on. Only they can judge.
    """
    # Threads that wait for each other over small matrices take many times as long on a busy machine.
    with (
        threadpool_limits(None if len(labels) > MOST_IN_FLOAT64 else 1),
        progress_bar("Fitting", STAGES, "stage") as bar,
    ):
        standard = StandardBlocks(features, blocks or [Block("features", features.shape[1])])
        outputs = prior_weights(standard.blocks) * [block.is_output for block in standard.blocks]
        groups = twin_groups(standard.weighted(outputs), labels)
        units = held_out_units(labels, groups)
        held_out = (np.bincount(labels)[labels] > 1) & (True if untouched is None else untouched)
        can_estimate = held_out.sum() >= LEAST_TO_ESTIMATE
        sample = independent_sample(labels, units)
        if isinstance(head, HeadChoice):
            ridge_choice = head._replace(weights=head.weights or prior_weights(standard.blocks).tolist())
        else:
            weights, penalty = weigh_blocks(standard, labels, sample)
            ridge_choice = HeadChoice("ridge", penalty, weights=weights.tolist())
        bar.update()
        gram = standard.gram(ridge_choice.weights)
        bar.update()
        searches = not isinstance(head, HeadChoice) and can_estimate
        scored, quality = _ridge(standard, gram, labels, units, held_out, ridge_choice, searches)
        trust = quality.trust if scored.choice.robust else np.ones(len(labels))
        if choices := _other_choices(head, scored.choice, with_support is not None):
            scored = cross_validated(
                standard, labels, units, choices[: None if can_estimate else 1], trust, with_support
            )
        bar.update()
        distances = held_out_distances(gram, labels, trust, units)
        variation = UsualVariation(gram, labels, trust, units, sample)
        del gram
        rule, trial, name_weight = _calibrated(standard, labels, trust, scored, held_out, names)
        if trial and can_estimate:
            rule = _with_held_out_spread(rule, standard, variation, distances, held_out, trial)
        else:
            rule = rule._replace(spread=_spread_between_classes(distances, labels))
        bar.update()
    return HeadFit(
        rule,
        scored.choice,
        quality,
        groups,
        held_out,
        trial if can_estimate else None,
        name_weight,
        distances,
    )


def _ridge(
    standard: StandardBlocks,
    gram: np.ndarray,
    labels: np.ndarray,
    units: np.ndarray,
    held_out: np.ndarray,
    choice: HeadChoice,
    searches: bool,
) -> tuple[ScoredHead, LabelQuality]:
    """Its held-out scores trust every label, since a label has a say in how far the others are trusted."""
    ridge = KernelRidge(gram, labels, choice.penalty, np.ones(len(labels)))
    plain = None if choice.robust else closed_form_ridge(standard, ridge, units, choice)
    scores = plain.scores if plain else ridge.held_out_scores(units)
    alone = ridge.held_out_scores(np.arange(len(labels)))
    del ridge
    quality = judge_labels(gram, labels, choice.penalty, alone)
    if plain and not (searches and quality.suspects(labels).any()):
        return plain, quality
    ridge = KernelRidge(gram, labels, choice.penalty, quality.trust)
    robust = closed_form_ridge(standard, ridge, units, choice._replace(robust=True))
    losses = (trial_of(choice, own[held_out], labels[held_out]).losses for own in (robust.scores, scores))
    return (plain if plain and not beats(*losses) else robust._replace(scores=scores)), quality


def _other_choices(head: str | HeadChoice, ridge: HeadChoice, depends_on_fold: bool) -> list[HeadChoice]:
    """Those that need folds; none if the closed form will do."""
    name = head.name if isinstance(head, HeadChoice) else head
    if name in (AUTO, "ridge") and not depends_on_fold:
        return []
    if isinstance(head, HeadChoice):
        return [ridge]
    name = "whitened" if name == AUTO else name
    return [ridge._replace(name=name, penalty=penalty) for penalty in PENALTIES[name]]


def _calibrated(
    standard: StandardBlocks,
    labels: np.ndarray,
    trust: np.ndarray,
    scored: ScoredHead,
    held_out: np.ndarray,
    names: NameHead | None,
) -> tuple[DecisionRule, Trial | None, float]:
    """The rule, which calls nothing unknown yet; how it does on held-out examples; and the names' weight."""
    choice, (kernel, bias), scores = scored.choice, scored.linear, scored.scores[held_out]
    scales, truth = standard.scales(choice.weights), labels[held_out]
    prototypes = (
        members(labels, np.asarray(trust / np.bincount(labels, trust)[labels], np.float32))
        @ standard.features
    )
    prototypes = (prototypes - standard.mean) * scales
    can_estimate = len(truth) >= LEAST_TO_ESTIMATE
    if can_estimate:
        scale = trial_of(choice, scores, truth).scale
    else:
        runner_up, top = np.sort(prototypes @ kernel + bias, axis=1)[:, -2:].T
        scale = UNCALIBRATED_MARGIN / max(np.mean(top - runner_up), 1e-6)
    name_weight = 0.0
    if names:
        logits = names.logits(standard.features, standard.mean)
        scale, name_weight = weigh_names(logits, labels, held_out & can_estimate, scored.scores, scale)
    kernel, bias, scores = (
        np.float32(scale) * np.asarray(part, np.float32) for part in (kernel, bias, scores)
    )
    if names and name_weight:
        kernel[names.span] += name_weight * names.kernel / scales[names.span, None]
        bias += name_weight * names.logits(standard.mean[None], standard.mean)[0]
        scores += name_weight * logits[held_out]
    trial = trial_of(choice, scores, truth) if len(truth) else None
    if trial and can_estimate:
        kernel *= trial.scale
        bias *= trial.scale
    factors = np.asarray(size_factors(labels, trust), np.float32)
    rule = DecisionRule(standard.mean, scales, kernel, bias, prototypes, kernel[:, :0], factors, Spread())
    return rule, trial, name_weight


def _with_held_out_spread(
    rule: DecisionRule,
    standard: StandardBlocks,
    variation: UsualVariation,
    distances: np.ndarray,
    held_out: np.ndarray,
    trial: Trial,
) -> DecisionRule:
    """Distances lose their usual part, and regain their size, so that the confidence's share stays."""
    whole = distances[held_out, trial.predicted]
    unusual = np.maximum(whole - variation.held_out_parts(np.flatnonzero(held_out), trial.predicted), 0)
    gain = np.float32((np.median(whole) + 1e-6) / (np.median(unusual) + 1e-6))
    return rule._replace(
        usual_axes=variation.axes(standard, rule.scales),
        factors=gain * rule.factors,
        spread=spread_of(familiarity(gain * unusual, trial.confidences)),
    )


def _spread_between_classes(distances: np.ndarray, labels: np.ndarray) -> Spread:
    """With too few held out, all that is known is that a class's pictures are nearer to it than others'."""
    is_own = np.arange(distances.shape[1]) == labels[:, None]
    return spread_of(familiarity(np.where(is_own, np.inf, distances).min(axis=1), 1 / distances.shape[1]))
