"""`decide` for thousands of rows that are already in memory, where NumPy can work in place."""

from collections.abc import Sequence

import numpy as np
from scipy.special import softmax

from fewshot_tf.classifier.familiarity import familiarity
from fewshot_tf.classifier.rules import DecisionRule

NUMBERS_AT_ONCE = 2**21  # so that the rows stay in the processor's cache


def probabilities_and_familiarities(
    rule: DecisionRule, represented: Sequence[np.ndarray]
) -> tuple[np.ndarray, np.ndarray]:
    classes, dim = rule.prototypes.shape
    columns, prototypes_along = np.hstack([rule.kernel, rule.usual_axes]), rule.prototypes @ rule.usual_axes
    logits, distances = np.empty((len(represented), classes), np.float32), np.empty(len(represented))
    buffer = np.empty((max(1, NUMBERS_AT_ONCE // dim), dim), np.float32)
    for start in range(0, len(represented), len(buffer)):
        some = slice(start, start + len(buffer))
        rows = buffer[: len(represented[some])]
        for row, own in zip(rows, represented[some], strict=True):
            np.subtract(own[:dim], rule.mean, out=row)
            row *= rule.scales
        scores, along = np.hsplit(rows @ columns, [classes])
        logits[some] = scores + rule.bias
        for row, number in zip(rows, likeliest := logits[some].argmax(axis=1), strict=True):
            row -= rule.prototypes[number]
        usual = np.square(along - prototypes_along[likeliest]).sum(axis=1)
        distances[some] = np.maximum(np.vecdot(rows, rows) - usual, 0) * rule.factors[likeliest]
    probabilities = softmax(logits, axis=1)
    return probabilities, familiarity(distances, probabilities.max(axis=1))
