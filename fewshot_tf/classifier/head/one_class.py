"""Fitting the head of an inspection: a class of good examples, and perhaps a few examples of defects."""

import dataclasses
import warnings

import numpy as np
from scipy.cluster.vq import kmeans2

from fewshot_tf.classifier.features.layout import FeatureLayout
from fewshot_tf.classifier.head.blocks import StandardBlocks
from fewshot_tf.classifier.head.heads import HeadChoice, OneClassHead, in_rising_order
from fewshot_tf.classifier.head.holdout import plan_holdout
from pipelines.progress import progress_bar

MOST_EXAMPLES_KEPT = 1000
FOLDS = 5
LEAST_DEVIATION = 0.05
# Good pictures differ as wholes for many harmless reasons, so that must stand out by so many deviations more.
WHOLE_PICTURE_HANDICAP = 2.5

MOST_PATCHES_CLUSTERED = 32_768
MOST_CENTRES = 2048
PATCHES_A_CENTRE = 16
CLUSTERING_STEPS = 2
# This share of the mean variance is added in every direction, so that rounding is not magnified.
WHITENING_FLOOR = 0.1
PATCHES_A_DEFECT = 3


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
    blank = OneClassHead(
        choice=HeadChoice("one class"),
        mean=standard.mean,
        scales=standard.scales(weights),
        example_rows=rows,
        good_class=np.array([good_class]),
        defect_classes=labels[is_defect],
    )
    blank = dataclasses.replace(blank, defect_rows=blank.rows(defects))

    def learnt_from(is_learnt: np.ndarray) -> OneClassHead:
        head = dataclasses.replace(blank, example_rows=rows[is_learnt])
        if not layout.patch_count:
            return head
        patches = good[:, layout.block_columns :].reshape(len(good), layout.patch_count, layout.patch_width)
        head = _with_good_patches(head, patches, np.flatnonzero(is_learnt))
        return _with_defects(head, defects) if len(defects) else head

    folds = _folds(rows, group_names[good_rows])
    held_out = []
    with progress_bar("Holding out", len(good), "picture") as bar:
        for fold in np.unique(folds):
            head = learnt_from(folds != fold)
            held_out += [head.log_distances(good[row, None]) for row in np.flatnonzero(folds == fold)]
            bar.update(np.count_nonzero(folds == fold))
    log_distances = np.concatenate(held_out)
    medians = np.median(log_distances, axis=0)
    deviations = log_distances.std(axis=0).clip(LEAST_DEVIATION)
    if layout.patch_count:
        medians[0] += WHOLE_PICTURE_HANDICAP * deviations[0]
    head = dataclasses.replace(learnt_from(np.ones(len(good), bool)), typical=np.stack([medians, deviations]))
    familiarities = head.familiarities_of(log_distances)
    return dataclasses.replace(head, held_out_familiarities=in_rising_order(familiarities))


def _folds(rows: np.ndarray, group_names: np.ndarray) -> np.ndarray:
    """Each good example's fold. A group stays in one."""
    groups = plan_holdout(rows, np.zeros(len(rows), int), group_names).groups
    if np.ptp(groups) == 0:  # with one group, single examples are all that can be held out
        groups = np.arange(len(rows))
    return np.unique(groups, return_inverse=True)[1] % FOLDS


def _with_good_patches(head: OneClassHead, patches: np.ndarray, pictures: np.ndarray) -> OneClassHead:
    """With the whitening and the centres of those pictures' patches, `[pictures, patches, width]`."""
    _, patch_count, width = patches.shape
    chosen = np.random.default_rng(0).permutation(len(pictures) * patch_count)[:MOST_PATCHES_CLUSTERED]
    sample = patches[pictures[chosen // patch_count], chosen % patch_count]
    centred = sample - sample.mean(axis=0)
    variances, axes = np.linalg.eigh(centred.T @ centred / len(sample))
    floor = max(WHITENING_FLOOR * variances.mean(), 1e-4 / width)
    whitening = (axes / np.sqrt(variances.clip(0) + floor)).astype(np.float32)
    whitened = sample @ whitening
    count = int(np.clip(len(sample) // PATCHES_A_CENTRE, 1, MOST_CENTRES))
    with warnings.catch_warnings(action="ignore", category=UserWarning):  # equal patches leave a centre idle
        centres, _ = kmeans2(whitened, whitened[:count], CLUSTERING_STEPS, minit="matrix")
    return dataclasses.replace(head, whitening=whitening, patch_centres=centres)


def _with_defects(head: OneClassHead, defects: np.ndarray) -> OneClassHead:
    """With the direction in which each defect's strangest patches differ from good ones."""
    directions = []
    for features in defects:
        differences = head.patch_differences(features[None])[0]
        lengths = np.linalg.norm(differences, axis=1).clip(1e-9)
        strangest = np.argsort(lengths)[-PATCHES_A_DEFECT:]
        direction = (differences[strangest] / lengths[strangest, None]).sum(axis=0)
        directions.append(direction / max(np.linalg.norm(direction), 1e-9))
    return dataclasses.replace(head, defect_directions=np.stack(directions, axis=1))
