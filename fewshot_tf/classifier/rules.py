"""All that deciding needs, for each kind of classifier, and how it is stored."""

from typing import Any, NamedTuple

import numpy as np

from fewshot_tf.classifier.familiarity import NormalSpread, Spread


class DecisionRule(NamedTuple):
    """With `rows = (features - mean) * scales`, the logits are `rows @ kernel + bias`."""

    mean: np.ndarray
    scales: np.ndarray
    kernel: np.ndarray
    bias: np.ndarray
    prototypes: np.ndarray
    """The classes' mean rows."""
    usual_axes: np.ndarray
    """`[dim, axes]`, along which a difference from a prototype counts for less."""
    factors: np.ndarray
    """For the squared distance to each prototype."""
    spread: Spread


class OneClassRule(NamedTuple):
    """A picture is as unusual as the stranger of two things: its features, and its worst patches."""

    mean: np.ndarray
    scales: np.ndarray
    rows: np.ndarray
    """The examples' `(features - mean) * scales`."""
    patches: np.ndarray
    """`[count, width]`: a sample of the examples' patches. It is empty if the backbone gives none."""
    usual: np.ndarray
    """`[2, kinds]`: the middle and the spread of each kind's log distance, over held-out examples."""
    spread: Spread


class CosineRule(NamedTuple):
    """That of format 1. Logits are `features @ kernel + bias`, and familiarity is a cosine."""

    kernel: np.ndarray
    bias: np.ndarray
    prototypes: np.ndarray
    spread: NormalSpread


Rule = DecisionRule | OneClassRule | CosineRule
KINDS: dict[str, Any] = {"linear": DecisionRule, "one class": OneClassRule, "cosine": CosineRule}


def stored_rule(rule: Rule) -> tuple[dict[str, Any], dict[str, np.ndarray]]:
    arrays, kind = rule._asdict(), next(name for name, kind in KINDS.items() if isinstance(rule, kind))
    return {"rule": kind, "familiarity": arrays.pop("spread")._asdict()}, arrays


def rule_from_stored(description: dict[str, Any], arrays: dict[str, np.ndarray]) -> Rule:
    kind = KINDS[description.get("rule", "cosine")]
    spread = (NormalSpread if kind is CosineRule else Spread)(**description["familiarity"])
    return kind(*(arrays[name] for name in kind._fields[:-1]), spread)
