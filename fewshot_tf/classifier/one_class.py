"""A classifier of one class, such as good parts, to which everything else is unknown.

A picture is judged twice: by its distance to the nearest example, and by how far its worst patches lie from
any example's (Roth et al., 2022; Damm et al., 2025), which finds a small defect in a usual picture.
"""

from collections.abc import Sequence

import numpy as np
import tensorflow as tf

from fewshot_tf.classifier.blocks import Block, StandardBlocks
from fewshot_tf.classifier.familiarity import Spread, spread_of
from fewshot_tf.classifier.rules import OneClassRule
from fewshot_tf.classifier.validation import held_out_units, twin_groups
from pipelines.progress import progress_bar

MOST_ROWS, MOST_PATCHES, PATCHES_AT_ONCE = 1000, 16_384, 2048
WORST_SHARE, LEAST_DEVIATION, USUAL_LOGIT = 0.01, 0.05, 1.0
ENOUGH_EXAMPLES = 20


def learn_one_class(features: np.ndarray, blocks: Sequence[Block], patch_width: int) -> OneClassRule:
    """The columns after the blocks hold each picture's patches."""
    random, dim = np.random.default_rng(0), sum(block.size for block in blocks)
    features = features[np.sort(random.permutation(len(features))[:MOST_ROWS])]
    standard = StandardBlocks(features[:, :dim], blocks)
    rows = standard.weighted(weights := np.full(len(blocks), 1 / len(blocks)))
    labels = np.zeros(len(rows), int)
    units = held_out_units(labels, twin_groups(rows, labels))
    patches = features[:, dim:].reshape(-1, patch_width) if patch_width else np.zeros((0, 1), np.float32)
    kept = np.sort(random.permutation(len(patches))[:MOST_PATCHES])
    owners = units[kept // max(1, len(patches) // len(rows))]
    rule = OneClassRule(standard.mean, standard.scales(weights), rows, patches[kept], np.zeros(0), Spread())
    held_out = []
    with progress_bar("Holding out", len(rows), "picture") as bar:
        for unit in range(units.max() + 1):
            rest = rule._replace(rows=rows[units != unit], patches=rule.patches[owners != unit])
            held_out.append(distances_of(rest, features[units == unit]).numpy())
            bar.update(len(held_out[-1]))
    logs = np.concatenate(held_out)
    usual = np.stack([np.median(logs, axis=0), logs.std(axis=0).clip(LEAST_DEVIATION)])
    return rule._replace(usual=usual, spread=spread_of(familiarity_of(logs, usual).numpy()))


def one_class_warnings(label: str, examples: int) -> list[str]:
    warnings = [f"There is one class, '{label}', so pictures unlike its examples are called unknown."]
    if examples < ENOUGH_EXAMPLES:
        warnings.append(
            f"With under {ENOUGH_EXAMPLES} examples, the rate of false alarms is only a rough guide."
        )
    return warnings


def distances_of(rule: OneClassRule, features: tf.Tensor) -> tf.Tensor:
    """The logarithms of the squared distances, `[count, kinds]`."""
    features, dim = tf.convert_to_tensor(features), len(rule.mean)
    rows = (features[:, :dim] - rule.mean) * rule.scales
    to_rows = np.square(rule.rows).sum(axis=1) - 2 * tf.matmul(rows, rule.rows, transpose_b=True)
    distances = [tf.reduce_min(to_rows, axis=1) + tf.reduce_sum(tf.square(rows), axis=1)]
    if len(rule.patches):
        count = (features.shape[1] - dim) // rule.patches.shape[1]
        patches, nearest = tf.reshape(features[:, dim:], [-1, rule.patches.shape[1]]), -1.0
        for first in range(0, len(rule.patches), PATCHES_AT_ONCE):
            cosines = tf.matmul(patches, rule.patches[first : first + PATCHES_AT_ONCE], transpose_b=True)
            nearest = tf.maximum(nearest, tf.reduce_max(cosines, axis=1))
        worst = tf.math.top_k(1 - tf.reshape(nearest, [-1, count]), max(1, round(WORST_SHARE * count))).values
        distances.append(tf.reduce_mean(worst, axis=1))
    return tf.math.log(tf.maximum(tf.stack(distances, axis=1), 1e-4))


def familiarity_of(logs: tf.Tensor, usual: np.ndarray) -> tf.Tensor:
    return tf.sigmoid(USUAL_LOGIT - tf.reduce_max((logs - usual[0]) / usual[1], axis=1) / 2)
