"""Leaving out a backbone that the examples give next to no weight, so that no picture waits for it."""

import numpy as np

from fewshot_tf.classifier.data.examples import ExampleSet
from fewshot_tf.classifier.features.layout import FeatureLayout
from fewshot_tf.classifier.head.heads import Head, LinearHead

LEAST_SHARE = 0.1
# Fewer held-out examples could not show that something was lost.
ENOUGH_TO_JUDGE = 50
LOSS_ALLOWED = 0.005


def idle_backbone(head: Head, layout: FeatureLayout) -> str | None:
    """The name of the backbone with the least weight, if that is next to none."""
    if not isinstance(head, LinearHead) or len(head.held_out_right) < ENOUGH_TO_JUDGE:
        return None
    shares = dict.fromkeys((block.backbone for block in layout.blocks), 0.0)
    for block, weight in zip(layout.blocks, head.choice.weights, strict=True):
        shares[block.backbone] += weight
    least = min(shares, key=shares.__getitem__)
    return least if shares[least] < LEAST_SHARE else None


def without_backbone(examples: ExampleSet, layout: FeatureLayout, backbone: str) -> ExampleSet:
    is_kept = np.concatenate([np.full(block.size, block.backbone != backbone) for block in layout.blocks])
    return examples.with_columns(features=examples.features[:, np.flatnonzero(is_kept)])


def is_as_good(head: Head, examples: ExampleSet, full_head: Head, full_examples: ExampleSet) -> bool:
    """Whether held-out accuracy and familiarity hold, beside a head on all the backbones."""
    assert isinstance(head, LinearHead) and isinstance(full_head, LinearHead)
    if not len(head.held_out_right):
        return False
    lost_accuracy = full_head.held_out_right.mean() - head.held_out_right.mean()
    lost_separation = _separation(full_head, full_examples) - _separation(head, examples)
    return bool(max(lost_accuracy, lost_separation) <= LOSS_ALLOWED)


def _separation(head: LinearHead, examples: ExampleSet) -> float:
    """The AUROC with which distance tells an example of a known class from one whose class is missing."""
    rows = head.rows(examples.features)
    labels = examples.label_numbers()
    everyone = np.arange(len(labels))
    distances = np.vecdot(head.prototypes, head.prototypes) - 2 * rows @ head.prototypes.T
    distances += np.vecdot(rows, rows)[:, None]
    sizes = np.bincount(labels)[labels]
    has_company = sizes > 1
    # Without the example itself, its class's prototype is this much farther away.
    known = (distances[everyone, labels] * (sizes / (sizes - 1).clip(1)) ** 2)[has_company]
    distances[everyone, labels] = np.inf
    missing = distances.min(axis=1)
    return float(np.searchsorted(np.sort(known), missing).mean() / len(known))
