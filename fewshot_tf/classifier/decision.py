"""From features to an answer. `predict` and the SavedModel run this same code."""

from collections.abc import Sequence
from typing import NamedTuple

import tensorflow as tf

from fewshot_tf.classifier.familiarity import UNKNOWN, familiarity
from fewshot_tf.classifier.learning import DecisionRule


class Decision(NamedTuple):
    """For each picture."""

    probabilities: tf.Tensor
    likeliest: tf.Tensor
    confidences: tf.Tensor
    familiarities: tf.Tensor
    known: tf.Tensor


def decide(rule: DecisionRule, represented: tf.Tensor, strictness: float) -> Decision:
    probabilities = tf.nn.softmax(tf.matmul(represented, rule.kernel) + rule.bias)
    likeliest, confidences = tf.argmax(probabilities, axis=1), tf.reduce_max(probabilities, axis=1)
    cosines = tf.reduce_sum(represented * tf.gather(rule.prototypes, likeliest), axis=1)
    familiarities = familiarity(cosines, confidences)
    known = familiarities >= rule.spread.threshold(strictness)
    return Decision(probabilities, likeliest, confidences, familiarities, known)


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
