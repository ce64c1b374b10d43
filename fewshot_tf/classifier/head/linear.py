"""Fitting the head of one class a picture: its weights, its calibration and its threshold of familiarity."""

import dataclasses
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy.special import log_softmax, softmax

from fewshot_tf.classifier.features.layout import Block
from fewshot_tf.classifier.head.blocks import StandardBlocks, weigh_blocks
from fewshot_tf.classifier.head.distances import UsualVariation, held_out_distances, size_factors
from fewshot_tf.classifier.head.heads import (
    AUTO,
    LEAST_TO_ESTIMATE,
    PENALTIES,
    HeadChoice,
    LinearHead,
    familiarity,
    in_rising_order,
)
from fewshot_tf.classifier.head.holdout import (
    HeldOutScores,
    Holdout,
    calibrated_scale,
    enough_of,
    independent_sample,
    plan_holdout,
)
from fewshot_tf.classifier.head.ridge import members
from fewshot_tf.classifier.head.search import (
    FoldFeatures,
    LabelQuality,
    ScoredWeights,
    closed_form_ridge,
    cross_validated,
)
from pipelines.progress import progress_bar

# With nothing to calibrate on, an average example beats its nearest rival class by this many logits.
UNCALIBRATED_MARGIN = 9.0
NAME_WEIGHTS = np.array([0, 0.05, 0.1, 0.2, 0.3, 0.45, 0.6, 0.8, 1.1, 1.5], np.float32)
SCALES_BESIDE_NAMES = np.array([0.5, 0.7, 1, 1.4], np.float32)
CHANCE_OF_MEANINGLESS_NAMES = 0.7
LEAST_NAME_WEIGHT = 0.01
# The share that is taken away of what a name scores on all the examples alike.
NAME_CENTRING = 0.5


class NameVectors(NamedTuple):
    """The classes' names, in the space of one backbone's output."""

    span: slice
    """The columns of the features that are compared with text."""
    kernel: np.ndarray
    """`[width, classes]`"""

    def logits(self, features: np.ndarray, mean: np.ndarray) -> np.ndarray:
        return (features[:, self.span] - NAME_CENTRING * mean[self.span]) @ self.kernel


class LinearFit(NamedTuple):
    """A head, with what fitting it found out about the examples."""

    head: LinearHead
    holdout: Holdout
    judges: np.ndarray
    """A mask of the examples that are in the estimate."""
    estimate: HeldOutScores | None
    """How those did. It is None if they are too few."""
    quality: LabelQuality
    distances: np.ndarray
    """From each example to each class, as `held_out_distances` gives them."""
    name_weight: float


def fit_linear(
    features: np.ndarray,
    labels: np.ndarray,
    blocks: Sequence[Block],
    *,
    group_names: np.ndarray,
    in_estimate: np.ndarray,
    head: str | HeadChoice = AUTO,
    names: NameVectors | None = None,
    fold_features: FoldFeatures | None = None,
) -> LinearFit:
    """Fit a head to float32 features, `[count, dim]`, and to labels that count from 0.

    Args:
        group_names: as in `ExampleSet`, like `in_estimate`.
        head: a name from `HEAD_NAMES`, or a `HeadChoice`, which is taken as it is.
        fold_features: for features that depend on which examples are learnt.
    """
    with progress_bar("Fitting", 4, "stage") as bar:
        standard = StandardBlocks(features, blocks)
        holdout = plan_holdout(standard.output_rows(), labels, group_names)
        judges = holdout.can_hold_out & in_estimate
        can_estimate = judges.sum() >= LEAST_TO_ESTIMATE
        sample = independent_sample(labels, holdout.groups)
        choice = _starting_choice(head, standard, labels, sample)
        bar.update()

        gram = standard.gram(choice.weights)
        bar.update()

        searches = can_estimate and not isinstance(head, HeadChoice)
        scored, quality = closed_form_ridge(
            standard, gram, labels, holdout, choice, judges if searches else None
        )
        trust = quality.trust if scored.choice.robust else np.ones(len(labels))
        candidates = _cross_validated_choices(head, scored.choice, fold_features is not None)
        if candidates:
            candidates = candidates if can_estimate else candidates[:1]
            scored = cross_validated(standard, labels, holdout, candidates, trust, fold_features)
        bar.update()

        distances = held_out_distances(gram, labels, trust, holdout.groups)
        variation = UsualVariation(gram, labels, trust, holdout, sample)
        del gram
        fitted, estimate, name_weight = _calibrated(
            standard, labels, trust, scored, judges & can_estimate, names
        )
        if estimate:
            fitted = _with_held_out_threshold(fitted, standard, variation, distances, judges, estimate)
            fitted = dataclasses.replace(fitted, held_out_right=estimate.predicted == labels[judges])
        else:
            fitted = _with_threshold_between_classes(fitted, distances, labels)
        bar.update()
    return LinearFit(fitted, holdout, judges, estimate, quality, distances, name_weight)


def _starting_choice(
    head: str | HeadChoice, standard: StandardBlocks, labels: np.ndarray, sample: np.ndarray
) -> HeadChoice:
    if isinstance(head, HeadChoice):
        return head
    weights, penalty = weigh_blocks(standard, labels, sample)
    return HeadChoice("ridge", penalty, weights=weights.tolist())


def _cross_validated_choices(
    head: str | HeadChoice, ridge: HeadChoice, depends_on_fold: bool
) -> list[HeadChoice]:
    """The heads to try fold by fold. There are none if ridge's closed form will do."""
    name = head.name if isinstance(head, HeadChoice) else head
    if name in (AUTO, "ridge") and not depends_on_fold:
        return []
    if isinstance(head, HeadChoice):
        return [head]
    name = "whitened" if name == AUTO else name
    return [ridge._replace(name=name, penalty=penalty) for penalty in PENALTIES[name]]


def _calibrated(
    standard: StandardBlocks,
    labels: np.ndarray,
    trust: np.ndarray,
    scored: ScoredWeights,
    judges: np.ndarray,
    names: NameVectors | None,
) -> tuple[LinearHead, HeldOutScores | None, float]:
    """The head, which calls nothing unknown yet; how the judges did, if there are any; the names' weight."""
    scales = standard.scales(scored.choice.weights)
    shares = np.asarray(trust / np.bincount(labels, trust)[labels], np.float32)
    prototypes = (members(labels, shares) @ standard.features - standard.mean) * scales
    if judges.any():
        scale = calibrated_scale(scored.scores[judges], labels[judges])
    else:
        runner_up, top = np.sort(scored.weights.scores(prototypes), axis=1)[:, -2:].T
        scale = UNCALIBRATED_MARGIN / max(np.mean(top - runner_up), 1e-6)

    name_weight = 0.0
    if names:
        name_logits = names.logits(standard.features, standard.mean)
        scale, name_weight = _weigh_names(name_logits, labels, judges, scored.scores, scale)
    kernel = np.asarray(scale * scored.weights.kernel, np.float32)
    bias = np.asarray(scale * scored.weights.bias, np.float32)
    scores = np.float32(scale) * scored.scores[judges]
    if names and name_weight:
        kernel[names.span] += name_weight * names.kernel / scales[names.span, None]
        bias += name_weight * names.logits(standard.mean[None], standard.mean)[0]
        scores += name_weight * name_logits[judges]

    estimate = HeldOutScores.of(scores, labels[judges]) if judges.any() else None
    if estimate:
        kernel *= estimate.scale
        bias *= estimate.scale
    head = LinearHead(
        choice=scored.choice,
        mean=standard.mean,
        scales=scales,
        kernel=kernel,
        bias=bias,
        prototypes=prototypes,
        usual_axes=kernel[:, :0],
        factors=size_factors(labels, trust).astype(np.float32),
    )
    return head, estimate, name_weight


def _weigh_names(
    name_logits: np.ndarray, labels: np.ndarray, judges: np.ndarray, scores: np.ndarray, scale: float
) -> tuple[float, float]:
    """The posterior means of the head's scale and of the names' weight.

    The names were never fitted to the examples, so even one example a class can test them. Without judges,
    the head's scores have no say, and its scale stays.
    """
    has_judges = judges.any()
    rows = enough_of(np.flatnonzero(judges) if has_judges else np.arange(len(labels)), scores.shape[1])
    scales: np.ndarray = scale * SCALES_BESIDE_NAMES if has_judges else np.zeros(1, np.float32)

    def log_likelihood(head_scale: float, name_weight: float) -> float:
        logits = head_scale * scores[rows] + name_weight * name_logits[rows]
        return log_softmax(logits, axis=1)[np.arange(len(rows)), labels[rows]].sum()

    evidence = [[log_likelihood(head_scale, weight) for weight in NAME_WEIGHTS] for head_scale in scales]
    chance_of_each = (1 - CHANCE_OF_MEANINGLESS_NAMES) / (len(NAME_WEIGHTS) - 1)
    prior = np.where(NAME_WEIGHTS, chance_of_each, CHANCE_OF_MEANINGLESS_NAMES)
    posterior = softmax(evidence + np.log(prior))
    name_weight = float(posterior.sum(axis=0) @ NAME_WEIGHTS)
    if name_weight < LEAST_NAME_WEIGHT:
        return scale, 0.0
    return float(posterior.sum(axis=1) @ scales) if has_judges else scale, name_weight


def _with_held_out_threshold(
    head: LinearHead,
    standard: StandardBlocks,
    variation: UsualVariation,
    distances: np.ndarray,
    judges: np.ndarray,
    estimate: HeldOutScores,
) -> LinearHead:
    """Distances lose their usual part, and then regain their size, so that the confidence's share stays."""
    rows = np.flatnonzero(judges)
    # A class that left with the example's group is at no distance that could be measured.
    is_gone = np.isinf(distances[rows, estimate.predicted])
    classes = np.where(is_gone, variation.labels[rows], estimate.predicted)
    whole = distances[rows, classes]
    unusual = np.maximum(whole - variation.held_out_parts(rows, classes), 0)
    gain = np.float32((np.median(whole) + 1e-6) / (np.median(unusual) + 1e-6))
    return dataclasses.replace(
        head,
        usual_axes=variation.axes(standard, head.scales),
        factors=gain * head.factors,
        held_out_familiarities=in_rising_order(familiarity(gain * unusual, estimate.confidences)),
    )


def _with_threshold_between_classes(
    head: LinearHead, distances: np.ndarray, labels: np.ndarray
) -> LinearHead:
    """With too few held out, all that is known is that a class's pictures are nearer to it than others'."""
    is_label = np.arange(head.class_count) == labels[:, None]
    to_other_classes = np.where(is_label, np.inf, distances).min(axis=1)
    familiarities = familiarity(to_other_classes, 1 / head.class_count)
    return dataclasses.replace(head, held_out_familiarities=in_rising_order(familiarities))
