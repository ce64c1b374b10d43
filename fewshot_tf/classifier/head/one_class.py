"""Fitting the head of a lone class, such as good parts."""

import dataclasses

import numpy as np

from fewshot_tf.classifier.features.layout import FeatureLayout
from fewshot_tf.classifier.head.blocks import StandardBlocks
from fewshot_tf.classifier.head.heads import HeadChoice, OneClassHead, in_rising_order
from fewshot_tf.classifier.head.holdout import plan_holdout
from pipelines.progress import progress_bar

MOST_EXAMPLES_KEPT = 1000
MOST_PATCHES = 16_384
LEAST_DEVIATION = 0.05


def fit_one_class(features: np.ndarray, layout: FeatureLayout, group_names: np.ndarray) -> OneClassHead:
    """Keep a sample of the examples and their patches, and see how far each is from the other groups."""
    random = np.random.default_rng(0)
    sample = np.sort(random.permutation(len(features))[:MOST_EXAMPLES_KEPT])
    features = features[sample]
    standard = StandardBlocks(features, layout.blocks)
    weights = np.full(len(layout.blocks), 1 / len(layout.blocks))
    rows = standard.rows(weights)
    groups = plan_holdout(rows, np.zeros(len(rows), int), group_names[sample]).groups
    if not groups.any():  # with one group, single examples are all that can be held out
        groups = np.arange(len(rows))

    patches = features[:, layout.block_columns :].reshape(-1, layout.patch_width or 1)
    kept = np.sort(random.permutation(len(patches))[:MOST_PATCHES])
    patch_groups = groups.repeat(layout.patch_count)[kept]
    head = OneClassHead(
        choice=HeadChoice("one class"),
        mean=standard.mean,
        scales=standard.scales(weights),
        example_rows=rows,
        patches=patches[kept],
        typical=np.zeros(0),
    )

    held_out = []
    with progress_bar("Holding out", len(rows), "picture") as bar:
        for group in np.unique(groups):
            rest = dataclasses.replace(
                head, example_rows=rows[groups != group], patches=head.patches[patch_groups != group]
            )
            held_out.append(rest.log_distances(features[groups == group]))
            bar.update(len(held_out[-1]))
    log_distances = np.concatenate(held_out)
    typical = np.stack([np.median(log_distances, axis=0), log_distances.std(axis=0).clip(LEAST_DEVIATION)])
    head = dataclasses.replace(head, typical=typical)
    familiarities = head.familiarities_of(log_distances)
    return dataclasses.replace(head, held_out_familiarities=in_rising_order(familiarities))
