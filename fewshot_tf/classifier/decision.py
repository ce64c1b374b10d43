"""From features to an answer. `predict` and the exports run this same code."""

from collections.abc import Sequence
from typing import NamedTuple

import tensorflow as tf

from fewshot_tf.classifier.familiarity import UNKNOWN, familiarity
from fewshot_tf.classifier.one_class import distances_of, familiarity_of
from fewshot_tf.classifier.rules import CosineRule, DecisionRule, OneClassRule, Rule


class Decision(NamedTuple):
    """For each picture."""

    probabilities: tf.Tensor
    likeliest: tf.Tensor
    confidences: tf.Tensor
    familiarities: tf.Tensor
    known: tf.Tensor


def decide(rule: Rule, represented: tf.Tensor, strictness: float) -> Decision:
    if isinstance(rule, OneClassRule):
        familiarities = familiarity_of(distances_of(rule, represented), rule.usual)
        probabilities = familiarities[:, None] * 0 + 1
    else:
        rows = standard_rows(rule, represented)
        probabilities = tf.nn.softmax(tf.matmul(rows, rule.kernel) + rule.bias)
    likeliest, confidences = tf.argmax(probabilities, axis=1), tf.reduce_max(probabilities, axis=1)
    if isinstance(rule, CosineRule):
        cosines = tf.reduce_sum(rows * tf.gather(rule.prototypes, likeliest), axis=1)
        familiarities = cosines * (3 + confidences) / 4
    elif isinstance(rule, DecisionRule):
        familiarities = familiarity(_distances(rule, rows, likeliest), confidences)
    known = familiarities >= rule.spread.threshold(strictness)
    return Decision(probabilities, likeliest, confidences, familiarities, known)


def _distances(rule: DecisionRule, rows: tf.Tensor, classes: tf.Tensor) -> tf.Tensor:
    differences = rows - tf.gather(rule.prototypes, classes)
    squares = tf.reduce_sum(tf.square(differences), axis=1)
    if rule.usual_axes.size:
        squares -= tf.reduce_sum(tf.square(tf.matmul(differences, rule.usual_axes)), axis=1)
    return tf.maximum(squares, 0.0) * tf.gather(rule.factors, classes)


def standard_rows(rule: Rule, represented: tf.Tensor) -> tf.Tensor:
    """Rows in which plain distances are the classifier's."""
    rows = tf.convert_to_tensor(represented)
    return rows if isinstance(rule, CosineRule) else (rows[:, : len(rule.mean)] - rule.mean) * rule.scales


def served_outputs(decision: Decision, classes: Sequence[str]) -> dict[str, tf.Tensor]:
    """Every output has a row for each picture, so that a server can split a batch among its clients."""
    names = tf.constant(classes)
    return {
        "labels": tf.where(decision.known, tf.gather(names, decision.likeliest), UNKNOWN),
        "confidences": decision.confidences,
        "probabilities": decision.probabilities,
        "classes": tf.tile(names[None], [tf.size(decision.known), 1]),
        "known": decision.known,
        "familiarities": decision.familiarities,
    }
