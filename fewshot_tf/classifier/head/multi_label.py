"""Fitting the head of several labels a picture, or none.

Two ridge regressions score each class. One reads the blocks of the features, which describe the whole
picture. The other reads how closely the picture's best patch matches each of the examples' rare patches, so
that a small spot counts as much as a large object (MILES; Chen, Bi and Wang, 2006). The scores that the
examples get when they are held out then weigh the two, and give each class its probability and threshold.
"""

from typing import NamedTuple

import numpy as np
from scipy.optimize import minimize
from scipy.special import expit

from fewshot_tf.classifier.data.examples import ExampleSet
from fewshot_tf.classifier.data.label_sets import marks_of
from fewshot_tf.classifier.features.layout import FeatureLayout
from fewshot_tf.classifier.head.blocks import StandardBlocks, weigh_blocks
from fewshot_tf.classifier.head.heads import (
    LEAST_TO_ESTIMATE,
    HeadChoice,
    MultiLabelHead,
    best_matches,
    patch_directions,
)
from fewshot_tf.classifier.head.holdout import independent_sample, plan_holdout
from fewshot_tf.classifier.head.label_set_figures import label_set_figures, label_set_warnings
from fewshot_tf.classifier.head.report import FitReport, plain_report
from fewshot_tf.classifier.head.ridge import centring_inverse, shared_groups
from pipelines.errors import some_of

RARE_PATCHES_OF_A_PICTURE = 24
MOST_RARE_PATCHES = 2048
# A patch is compared with a sample of other pictures' patches. It is rare if even the nearest hundredth of
# them reach far from it. The nearest alone would not do, since a class's spots recur.
USUAL_PATCHES = 1500
NEAREST_SHARE = 0.01
PATCH_PENALTY = 0.3
# Beforehand, a score of one deviation moves the logit by about 1, give or take this factor's logarithm.
WEIGHT_DEVIATION = 0.75
BIAS_DEVIATION = 3.0
LEAST_THRESHOLD = 0.25


class Regression(NamedTuple):
    kernel: np.ndarray
    """`[dim, classes]`."""
    held_out: np.ndarray
    """Each example's scores had its group been left out, `[count, classes]`."""


class RarePatches(NamedTuple):
    centre: np.ndarray
    """The mean of all the examples' patches."""
    directions: np.ndarray
    """Unit rows, `[rare patches, width]`."""
    matches: np.ndarray
    """How closely each example matches each of them, `[count, rare patches]`."""


class MultiLabelFit(NamedTuple):
    head: MultiLabelHead
    truth: np.ndarray
    """Whether each example has each class, `[count, classes]`."""
    probabilities: np.ndarray
    """Of the same shape, had each example's group been left out."""
    groups: np.ndarray


def fit_multi_label(
    features: np.ndarray, examples: ExampleSet, classes: list[str], layout: FeatureLayout
) -> MultiLabelFit:
    """`features` are the examples' as a head sees them."""
    truth = marks_of(examples.labels, classes)
    label_sets = examples.label_numbers()
    standard = StandardBlocks(features, layout.blocks)
    groups = plan_holdout(standard.output_rows(), label_sets, examples.groups).groups
    weights, penalty = weigh_blocks(standard, label_sets, independent_sample(label_sets, groups))
    scales = standard.scales(weights)
    regressions = [_ridge((standard.features - standard.mean) * scales, truth, groups, penalty)]

    rare = _rare_patches(features[:, layout.block_columns :], layout, groups)
    usual_matches = rare.matches.mean(axis=0)
    match_scale = 1 / max(np.sqrt(rare.matches.var(axis=0).sum()), 1e-6)
    regressions.append(_ridge((rare.matches - usual_matches) * match_scale, truth, groups, PATCH_PENALTY))

    scores = np.stack([regression.held_out for regression in regressions], axis=2)
    judges = examples.in_estimate
    calibrations = [
        _calibrate(scores[judges, column], truth[judges, column]) for column in range(len(classes))
    ]
    block_factors, patch_factors, bias = np.array(calibrations).T
    probabilities = expit(scores[..., 0] * block_factors + scores[..., 1] * patch_factors + bias)
    patch_kernel = regressions[1].kernel * patch_factors * match_scale
    thresholds = _thresholds(probabilities[judges], truth[judges])
    head = MultiLabelHead(
        choice=HeadChoice("multi-label", penalty, weights=weights.tolist()),
        mean=standard.mean,
        scales=scales,
        kernel=np.asarray(regressions[0].kernel * block_factors, np.float32),
        bias=np.asarray(bias, np.float32),
        thresholds=thresholds,
        patch_centre=rare.centre,
        rare_patches=rare.directions,
        usual_matches=usual_matches,
        patch_kernel=np.asarray(patch_kernel, np.float32),
        held_out_right=((probabilities >= thresholds) == truth).all(axis=1)[judges],
    )
    return MultiLabelFit(head, truth, probabilities, groups)


def multi_label_report(
    fit: MultiLabelFit, examples: ExampleSet, layout: FeatureLayout, classes: list[str]
) -> FitReport:
    warnings = []
    everywhere = [name for name, marks in zip(classes, fit.truth.T, strict=True) if marks.all()]
    if everywhere:
        warnings.append(
            f"Every example has {some_of(everywhere, 5)}, so every picture will. Add examples without."
        )
    judges = examples.in_estimate
    groups = fit.groups[judges]
    figures = None
    if len(np.unique(groups)) >= LEAST_TO_ESTIMATE:
        figures = label_set_figures(
            fit.truth[judges], fit.probabilities[judges], fit.head.thresholds, classes, groups
        )
    else:
        warnings.append(
            f"There are too few pictures for an estimate, which takes {LEAST_TO_ESTIMATE} separate ones."
        )
    report = plain_report(
        fit.head, examples, layout, warnings + label_set_warnings(figures, "held-out examples")
    )
    report["multi_label"] = figures
    if figures:
        report["held_out"] = len(groups)
        report["groups"] = len(np.unique(groups))
    return report


def _ridge(rows: np.ndarray, truth: np.ndarray, groups: np.ndarray, penalty: float) -> Regression:
    """From centred rows to the marks. A score of 0 stands for a class's share among the examples."""
    targets = truth.astype(np.float32)
    if not rows.size:
        return Regression(np.zeros((0, truth.shape[1])), np.zeros(truth.shape))
    inverse, _ = centring_inverse(rows @ rows.T, penalty)
    duals = inverse @ targets
    # A held-out fit is the target less a residual. The shares among the rest are taken off, since they are
    # lowest for the very classes that the held-out picture has.
    totals = targets.sum(axis=0)
    held_out = targets - duals / np.maximum(inverse.diagonal(), 1e-12)[:, None]
    held_out -= (totals - targets) / (len(targets) - 1)
    for members in shared_groups(groups):
        rest = len(targets) - len(members)
        held_out[members] = 0
        if rest:
            residuals = np.linalg.solve(inverse[np.ix_(members, members)], duals[members])
            held_out[members] = targets[members] - residuals - (totals - targets[members].sum(axis=0)) / rest
    return Regression(rows.T @ duals.astype(np.float32), held_out)


def _rare_patches(columns: np.ndarray, layout: FeatureLayout, groups: np.ndarray) -> RarePatches:
    """Each example's patches that are least like the usual ones. No label has a say."""
    count = len(columns)
    if not layout.patch_count or len(np.unique(groups)) < 2:
        nothing = np.zeros((0, 0), np.float32)
        return RarePatches(np.zeros(0, np.float32), nothing, np.zeros((count, 0), np.float32))
    patches = columns.reshape(count, layout.patch_count, layout.patch_width)
    centre = patches.mean(axis=(0, 1), dtype=np.float64).astype(np.float32)
    random = np.random.default_rng(0)
    usual_pictures = random.integers(count, size=USUAL_PATCHES)
    usual = patch_directions(
        patches[usual_pictures, random.integers(layout.patch_count, size=USUAL_PATCHES)], centre
    )

    from_each = min(RARE_PATCHES_OF_A_PICTURE, layout.patch_count, max(1, MOST_RARE_PATCHES // count))
    rarest = []
    for picture in range(count):
        directions = patch_directions(patches[picture], centre)
        cosines = np.where(groups[usual_pictures] == groups[picture], -1, directions @ usual.T)
        likeness = np.quantile(cosines, 1 - NEAREST_SHARE, axis=1)
        rarest.append(directions[np.argsort(likeness, kind="stable")[:from_each]])
    rare = np.concatenate(rarest)
    matches = np.concatenate([best_matches(row[None], centre, rare) for row in columns])
    # A picture matches its own patches as no new picture will, so it gets the best match among the others.
    is_source = groups[:, None] == groups.repeat(from_each)
    best_of_others = np.where(is_source, -1, matches).max(axis=0)
    return RarePatches(centre, rare, np.where(is_source, best_of_others, matches))


def _calibrate(scores: np.ndarray, has_class: np.ndarray) -> list[float]:
    """The factor for each kind of held-out score, `[count, kinds]`, and the bias, which give a class's logit.

    The targets are Platt's: a few examples that are all right do not prove certainty.
    """
    positives, negatives = has_class.sum(), (~has_class).sum()
    targets = np.where(has_class, (positives + 1) / (positives + 2), 1 / (negatives + 2))
    deviations = np.maximum(scores.std(axis=0), 0.01) if len(scores) else np.ones(scores.shape[1])
    standard_scores = scores / deviations
    prior = np.append(np.zeros(len(deviations)), np.log((positives + 1) / (negatives + 1)))
    prior_deviations = np.append(np.full(len(deviations), WEIGHT_DEVIATION), BIAS_DEVIATION)

    def cost(values: np.ndarray) -> tuple[float, np.ndarray]:
        factors = np.exp(values[:-1])
        logits = standard_scores @ factors + values[-1]
        errors = expit(logits) - targets
        pull = (values - prior) / prior_deviations**2
        loss = np.sum(np.logaddexp(0, logits) - targets * logits) + pull @ (values - prior) / 2
        return loss, np.append(errors @ standard_scores * factors, errors.sum()) + pull

    bounds = [(middle - 10, middle + 10) for middle in prior]
    best = minimize(cost, prior, jac=True, method="L-BFGS-B", bounds=bounds).x
    return [*(np.exp(best[:-1]) / deviations), best[-1]]


def _thresholds(probabilities: np.ndarray, truth: np.ndarray) -> np.ndarray:
    """F1 is highest where the threshold is half the best F1 that the class reaches (Lipton et al., 2014)."""
    order = np.argsort(-probabilities, axis=0, kind="stable")
    found = np.take_along_axis(truth, order, axis=0).cumsum(axis=0)
    given = np.arange(1, len(truth) + 1)[:, None]
    best_f1 = np.max(2 * found / (given + truth.sum(axis=0)), axis=0, initial=0)
    return np.maximum(best_f1 / 2, LEAST_THRESHOLD).astype(np.float32)
