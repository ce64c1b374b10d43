"""Fitting the head of an inspection: a class of good examples, and perhaps a few examples of defects."""

import dataclasses
import math
import warnings

import numpy as np
from scipy.cluster.vq import kmeans2
from scipy.ndimage import gaussian_filter

from fewshot_tf.classifier.features.layout import FeatureLayout
from fewshot_tf.classifier.head.blocks import StandardBlocks
from fewshot_tf.classifier.head.heads import HeadChoice, in_rising_order
from fewshot_tf.classifier.head.holdout import plan_holdout
from fewshot_tf.classifier.head.inspection import (
    WHOLE,
    OneClassHead,
    log_of_worst,
    regions_of,
)
from pipelines.progress import progress_bar

MOST_EXAMPLES_KEPT = 1000
FOLDS = 5
LEAST_DEVIATION = 0.05
# Good pictures differ as wholes for many harmless reasons, so that must stand out by so many deviations more.
WHOLE_PICTURE_HANDICAP = 2.5
REGION_HANDICAP = 0.5

MOST_CLUSTERED = 32_768
MOST_CENTRES = 2048
PATCHES_A_CENTRE = 16
REGIONS_A_CENTRE = 8
# A region's side is this share of its tile's, and the step to the next region this share of that.
REGION_SHARE = 0.25
CLUSTERING_STEPS = 2
# This share of the mean variance is added in every direction, so that rounding is not magnified.
WHITENING_FLOOR = 0.1
PATCHES_A_DEFECT = 3
# What a patch's log distance gains for each deviation of good patches along a blemish's direction.
BLEMISH_WEIGHT = 0.18
# At 1, good pictures would be equally strange everywhere. That hides defects in the busy places.
PLACE_POWER = 0.5


def fit_one_class(
    features: np.ndarray, labels: np.ndarray, good_class: int, layout: FeatureLayout, group_names: np.ndarray
) -> OneClassHead:
    """Learn what good pictures look like, and how far they stray when they are held out.

    Args:
        features: the examples' rows.
        labels: their classes, counting from 0.
        good_class: the number of the good class. Any other class is a kind of defect.
        layout: of the rows.
        group_names: as in an `ExampleSet`.
    """
    is_defect = labels != good_class
    good_rows = np.sort(np.random.default_rng(0).permutation(np.flatnonzero(~is_defect))[:MOST_EXAMPLES_KEPT])
    good = features[good_rows]
    defects = features[is_defect]
    standard = StandardBlocks(good, layout.blocks)
    weights = np.full(len(layout.blocks), 1 / len(layout.blocks))
    rows = standard.rows(weights)
    head = OneClassHead(
        choice=HeadChoice("one class"),
        mean=standard.mean,
        scales=standard.scales(weights),
        example_rows=rows,
        good_class=np.array([good_class]),
        defect_classes=labels[is_defect],
    )
    head = dataclasses.replace(head, defect_rows=head.rows(defects))

    folds = _folds(rows, group_names[good_rows])
    log_distances = np.empty((len(good), 1), np.float32)
    for fold in np.unique(folds):
        without_fold = dataclasses.replace(head, example_rows=rows[folds != fold])
        log_distances[folds == fold, WHOLE] = without_fold.log_distances_of_wholes(good[folds == fold])
    handicaps = [0.0]
    if layout.patch_count:
        head, of_patches, of_regions = _with_patches_and_regions(head, good, defects, folds, layout)
        log_distances = np.column_stack([log_distances, of_patches, of_regions])
        handicaps = [WHOLE_PICTURE_HANDICAP, 0.0, REGION_HANDICAP]

    deviations = log_distances.std(axis=0).clip(LEAST_DEVIATION)
    medians = np.median(log_distances, axis=0) + np.array(handicaps, np.float32) * deviations
    head = dataclasses.replace(head, typical=np.stack([medians, deviations]))
    familiarities = head.familiarities_of(log_distances)
    return dataclasses.replace(head, held_out_familiarities=in_rising_order(familiarities))


def _folds(rows: np.ndarray, group_names: np.ndarray) -> np.ndarray:
    """Each good example's fold. A group stays in one."""
    groups = plan_holdout(rows, np.zeros(len(rows), int), group_names).groups
    if np.ptp(groups) == 0:  # with one group, single examples are all that can be held out
        groups = np.arange(len(rows))
    return np.unique(groups, return_inverse=True)[1] % FOLDS


def _with_patches_and_regions(
    head: OneClassHead, good: np.ndarray, defects: np.ndarray, folds: np.ndarray, layout: FeatureLayout
) -> tuple[OneClassHead, np.ndarray, np.ndarray]:
    """The head, and the log distances of the held-out good examples' worst patches and regions."""
    patches = good[:, layout.block_columns :].reshape(len(good), layout.patch_count, layout.patch_width)
    means = patches.mean(axis=1)
    shares = _region_shares(layout)
    regions = np.concatenate([regions_of(picture[None], shares) for picture in patches])

    def learnt_from(is_learnt: np.ndarray) -> OneClassHead:
        patch_sample = _centred_sample(patches, means, is_learnt)
        whitening, patch_centres = _whitening_and_centres(patch_sample, PATCHES_A_CENTRE)
        region_sample = _centred_sample(regions, means, is_learnt)
        region_whitening, region_centres = _whitening_and_centres(region_sample, REGIONS_A_CENTRE)
        learnt = dataclasses.replace(
            head,
            centring=np.ones(1, np.float32),
            whitening=whitening,
            patch_centres=patch_centres,
            blemish_kernel=_blemish_kernel(patch_sample, layout),
            region_shares=shares,
            region_whitening=region_whitening,
            region_centres=region_centres,
        )
        return _with_defects(learnt, defects) if len(defects) else learnt

    patch_distances = np.empty(patches.shape[:2], np.float32)
    region_distances = np.empty(regions.shape[:2], np.float32)
    with progress_bar("Holding out", len(good), "picture") as bar:
        for fold in np.unique(folds):
            without_fold = learnt_from(folds != fold)
            for row in np.flatnonzero(folds == fold):
                patch_distances[row] = without_fold.patch_distances(good[row, None])
                region_distances[row] = without_fold.region_distances(good[row, None])
                bar.update()
    head = learnt_from(np.ones(len(good), bool))
    head = dataclasses.replace(head, place_weights=_place_weights(patch_distances, layout))
    return head, _held_out_logs_of_worst(patch_distances, folds, layout), log_of_worst(region_distances)


def _region_shares(layout: FeatureLayout) -> np.ndarray:
    """Squares that overlap, and together cover a tile."""
    across = layout.patches_across
    side = math.ceil(REGION_SHARE * across)
    step = math.ceil(REGION_SHARE * side)
    firsts = np.unique([*range(0, across - side, step), across - side])
    offsets = np.arange(across)[:, None] - firsts
    along_one_side = (offsets >= 0) & (offsets < side)
    return np.kron(along_one_side, along_one_side).astype(np.float32) / side**2


def _centred_sample(parts: np.ndarray, means: np.ndarray, is_learnt: np.ndarray) -> np.ndarray:
    """Some of the learnt pictures' patches or regions, each less its picture's mean patch."""
    learnt = np.flatnonzero(is_learnt)
    part_count = parts.shape[1]
    chosen = np.random.default_rng(0).permutation(len(learnt) * part_count)[:MOST_CLUSTERED]
    pictures = learnt[chosen // part_count]
    return parts[pictures, chosen % part_count] - means[pictures]


def _whitening_and_centres(sample: np.ndarray, rows_a_centre: int) -> tuple[np.ndarray, np.ndarray]:
    centred = sample - sample.mean(axis=0)
    variances, axes = np.linalg.eigh(centred.T @ centred / len(sample))
    floor = max(WHITENING_FLOOR * variances.mean(), 1e-4 / len(variances))
    whitening = (axes / np.sqrt(variances.clip(0) + floor)).astype(np.float32)
    whitened = sample @ whitening
    count = int(np.clip(len(sample) // rows_a_centre, 1, MOST_CENTRES))
    with warnings.catch_warnings(action="ignore", category=UserWarning):  # equal rows leave a centre idle
        centres, _ = kmeans2(whitened, whitened[:count], CLUSTERING_STEPS, minit="matrix")
    return whitening, centres


def _blemish_kernel(good_patches: np.ndarray, layout: FeatureLayout) -> np.ndarray:
    direction = np.array(layout.blemish_direction, np.float32)
    if not direction.size:
        return direction
    deviation = max(float(np.std(good_patches @ direction)), LEAST_DEVIATION)
    return BLEMISH_WEIGHT / deviation * direction


def _place_weights(patch_distances: np.ndarray, layout: FeatureLayout) -> np.ndarray:
    """They are lower where held-out good pictures, `[pictures, patches]`, are strange, as at a rough edge."""
    across = layout.patches_across
    mean_squares = np.mean(np.square(patch_distances), axis=0).reshape(-1, across, across)
    usual = np.sqrt(gaussian_filter(mean_squares, (0, 1, 1))).ravel().clip(1e-9)
    return np.asarray((np.median(usual) / usual) ** PLACE_POWER, np.float32)


def _held_out_logs_of_worst(
    patch_distances: np.ndarray, folds: np.ndarray, layout: FeatureLayout
) -> np.ndarray:
    """A fold's places are weighed by the other folds, since a new picture has no say in its own weights."""
    logs = np.empty(len(folds), np.float32)
    for fold in np.unique(folds):
        weights = _place_weights(patch_distances[folds != fold], layout)
        logs[folds == fold] = log_of_worst(patch_distances[folds == fold] * weights)
    return logs


def _with_defects(head: OneClassHead, defects: np.ndarray) -> OneClassHead:
    """With the direction in which each defect's strangest patches differ from good ones."""
    directions = []
    for features in defects:
        differences = head.patch_differences(features[None])[0]
        lengths = np.linalg.norm(differences, axis=1).clip(1e-9)
        strangest = np.argsort(head.patch_distances(features[None])[0])[-PATCHES_A_DEFECT:]
        direction = (differences[strangest] / lengths[strangest, None]).sum(axis=0)
        directions.append(direction / max(np.linalg.norm(direction), 1e-9))
    return dataclasses.replace(head, defect_directions=np.stack(directions, axis=1))
