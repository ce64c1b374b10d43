"""The heads, which turn features into answers, and which are nothing but arrays.

A head decides with the functions of a module `xp`: NumPy for `predict`, and `tf.experimental.numpy` for an
export's graph. So both run the same lines.

A picture's familiarity says how much it resembles the examples, from 0 to 1. Below a threshold, the picture
is unknown.
"""

import dataclasses
import math
from collections.abc import Sequence
from types import ModuleType
from typing import Any, ClassVar, NamedTuple

import numpy as np

from fewshot_tf.classifier.features.layout import RunAdapter
from pipelines.errors import UserError

DEFAULT_STRICTNESS = 0.05

AUTO = "auto"
# Each head's penalties where it is cross-validated, the most often best one first.
PENALTIES = {
    "prototypes": (0.0,),
    "whitened": (3.0, 10.0, 1.0, 0.3),
    "ridge": (1.0, 3.0, 0.3),
    "logistic": (1.0, 0.1),
}
HEAD_NAMES = (AUTO, *PENALTIES)
LEAST_TO_ESTIMATE = 10

PATCHES_AT_ONCE = 2048
WORST_PATCHES_SHARE = 0.01
# A typical example of a lone class has the sigmoid of this as its familiarity.
TYPICAL_LOGIT = 1.0

Array = Any
"""A NumPy array or a tensor."""
ZERO = np.float32(0)


class HeadChoice(NamedTuple):
    """What a fit's search settled on. Given to another fit, it spares that one the search."""

    name: str
    penalty: float = 0.0
    robust: bool = False
    """Examples count for less the more their label is doubted."""
    weights: Sequence[float] = ()
    """How much each block of the features counts."""


class Decision(NamedTuple):
    """A head's answers, with a row for each picture."""

    probabilities: Array
    likeliest: Array
    confidences: Array
    familiarities: Array
    known: Array


def _no_values() -> np.ndarray:
    return np.zeros(0, np.float32)


@dataclasses.dataclass(frozen=True, eq=False, kw_only=True)
class Head:
    """What all heads share. They work on rows, `(features - mean) * scales`."""

    kind: ClassVar[str]
    choice: HeadChoice
    mean: np.ndarray
    scales: np.ndarray
    held_out_familiarities: np.ndarray = dataclasses.field(default_factory=_no_values)
    """The examples' familiarities when they were held out, in rising order. With none, nothing is unknown."""
    adapter: RunAdapter | None = None
    """What a run does to its features first."""

    @property
    def class_count(self) -> int:
        raise NotImplementedError

    def decide(self, features: Array, strictness: float, xp: ModuleType = np) -> Decision:
        """Answer for features `[count, dim]`, and call `strictness` of the classes' pictures unknown."""
        probabilities, familiarities = self._judge(self._adapted(features, xp), xp)
        return Decision(
            probabilities=probabilities,
            likeliest=xp.argmax(probabilities, axis=1),
            confidences=xp.max(probabilities, axis=1),
            familiarities=familiarities,
            known=familiarities >= np.float32(self.threshold(strictness)),
        )

    def threshold(self, strictness: float) -> float:
        """The familiarity that this share of the classes' new pictures falls below."""
        if strictness in (0, 1):
            return math.inf if strictness else -math.inf
        values = self.held_out_familiarities
        if not len(values):
            return 0.0
        # A new picture is as likely to fall into any of the gaps between these (Vovk et al., 2005).
        rank = strictness * (len(values) + 1)
        if rank >= 1:
            return float(np.interp(rank, np.arange(len(values)) + 1, values))
        # Below the lowest, the logarithms' tail is taken as exponential.
        logs = np.log(values[: len(values) // 2 + 1])
        tail_width = max(np.mean(logs[-1] - logs), 1 / (len(values) + 1))
        return float(values[0] * rank**tail_width)

    def rows(self, features: np.ndarray) -> np.ndarray:
        """The features in the space whose plain distances are the classifier's."""
        return self._standardised(self._adapted(features, np))

    def arrays(self) -> dict[str, np.ndarray]:
        """All that it takes to make this head again, besides its `choice` and `adapter`."""
        return {name: value for name, value in vars(self).items() if isinstance(value, np.ndarray)}

    def equals(self, other: "Head") -> bool:
        arrays, other_arrays = self.arrays(), other.arrays()
        if arrays.keys() != other_arrays.keys():
            return False
        return all(np.array_equal(array, other_arrays[name]) for name, array in arrays.items())

    def _judge(self, features: Array, xp: ModuleType) -> tuple[Array, Array]:
        """The probabilities, `[count, classes]`, and the familiarities, `[count]`."""
        raise NotImplementedError

    def _adapted(self, features: Array, xp: ModuleType) -> Array:
        return self.adapter.of_pictures(features, xp) if self.adapter else features

    def _standardised(self, features: Array) -> Array:
        rows = features[:, : len(self.mean)] - self.mean
        rows *= self.scales
        return rows


@dataclasses.dataclass(frozen=True, eq=False, kw_only=True)
class LinearHead(Head):
    """One class a picture, with the logits `rows @ kernel + bias`.

    Familiarity falls with a picture's distance from the prototype of its likeliest class.
    """

    kind = "linear"
    kernel: np.ndarray
    bias: np.ndarray
    prototypes: np.ndarray
    """The classes' mean rows, `[classes, dim]`."""
    usual_axes: np.ndarray
    """`[dim, axes]`. Along these, a difference from a prototype counts for less."""
    factors: np.ndarray
    """What the squared distance to each prototype is multiplied by."""
    held_out_right: np.ndarray = dataclasses.field(default_factory=_no_values)
    """Whether each example of the estimate was right when it was held out."""

    @property
    def class_count(self) -> int:
        return len(self.bias)

    def _judge(self, features: Array, xp: ModuleType) -> tuple[Array, Array]:
        rows = self._standardised(features)
        probabilities = _softmax(rows @ self.kernel + self.bias, xp)
        likeliest = xp.argmax(probabilities, axis=1)
        rows -= xp.take(self.prototypes, likeliest, axis=0)
        distances = _squared_lengths(rows, xp)
        if self.usual_axes.size:
            distances -= _squared_lengths(rows @ self.usual_axes, xp)
        distances = xp.maximum(distances, ZERO) * xp.take(self.factors, likeliest, axis=0)
        return probabilities, familiarity(distances, xp.max(probabilities, axis=1))


@dataclasses.dataclass(frozen=True, eq=False, kw_only=True)
class NamesHead(Head):
    """For classes of which some have a name and no example. It calls nothing unknown.

    The names alone say how likely each bare class is. The classes with examples share the rest, by the
    logits `rows @ kernel + bias`.
    """

    kind = "names"
    name_kernel: np.ndarray
    """`[dim, classes]`, from the features themselves to the backbone's own logits."""
    is_bare: np.ndarray
    """1 for each class that goes by its name alone, and 0 for the others."""
    kernel: np.ndarray
    bias: np.ndarray

    @property
    def class_count(self) -> int:
        return len(self.bias)

    def _judge(self, features: Array, xp: ModuleType) -> tuple[Array, Array]:
        by_names = _softmax(features[:, : len(self.mean)] @ self.name_kernel, xp)
        probabilities = by_names * self.is_bare
        if not self.is_bare.all():
            rest = xp.sum(by_names - probabilities, axis=1, keepdims=True)
            probabilities += rest * _softmax(self._standardised(features) @ self.kernel + self.bias, xp)
        return probabilities, familiarity(0, xp.max(probabilities, axis=1))


@dataclasses.dataclass(frozen=True, eq=False, kw_only=True)
class OneClassHead(Head):
    """One class, such as good parts, to which everything else is unknown.

    A picture is judged twice: by its distance to the nearest example, and by how far its worst patches lie
    from any example's (Roth et al., 2022; Damm et al., 2025). The stranger of the two counts.
    """

    kind = "one class"
    example_rows: np.ndarray
    patches: np.ndarray
    """A sample of the examples' patches, `[count, width]`. It is empty if the backbone gives none."""
    typical: np.ndarray
    """The median and the deviation of each kind of log distance over held-out examples, `[2, kinds]`."""

    @property
    def class_count(self) -> int:
        return 1

    def log_distances(self, features: Array, xp: ModuleType = np) -> Array:
        """The logarithms of the squared distances, `[count, kinds]`."""
        rows = self._standardised(features)
        to_examples = _squared_lengths(self.example_rows, np) - 2 * (rows @ self.example_rows.T)
        distances = [xp.min(to_examples, axis=1) + _squared_lengths(rows, xp)]
        if len(self.patches):
            patch_distances = self.patch_distances(features, xp)
            worst_count = max(1, round(WORST_PATCHES_SHARE * patch_distances.shape[1]))
            distances.append(xp.mean(xp.sort(patch_distances, axis=1)[:, -worst_count:], axis=1))
        return xp.log(xp.maximum(xp.stack(distances, axis=1), np.float32(1e-4)))

    def patch_distances(self, features: Array, xp: ModuleType = np) -> Array:
        """From each patch of each picture to the examples' nearest patch, `[count, patches]`."""
        columns = features[:, len(self.mean) :]
        width = self.patches.shape[1]
        patches = xp.reshape(columns, [-1, width])
        nearest = np.float32(-1)
        for first in range(0, len(self.patches), PATCHES_AT_ONCE):
            cosines = patches @ self.patches[first : first + PATCHES_AT_ONCE].T
            nearest = xp.maximum(nearest, xp.max(cosines, axis=1))
        return 1 - xp.reshape(nearest, [-1, columns.shape[1] // width])

    def familiarities_of(self, log_distances: Array, xp: ModuleType = np) -> Array:
        medians, deviations = self.typical
        strangeness = xp.max((log_distances - medians) / deviations, axis=1)
        return _sigmoid(TYPICAL_LOGIT - strangeness / 2, xp)

    def _judge(self, features: Array, xp: ModuleType) -> tuple[Array, Array]:
        familiarities = self.familiarities_of(self.log_distances(features, xp), xp)
        return familiarities[:, None] * 0 + 1, familiarities


HEAD_KINDS: dict[str, type[Head]] = {head.kind: head for head in (LinearHead, NamesHead, OneClassHead)}


def familiarity(distance: Array, confidence: Array) -> Array:
    """It falls from 1 with the squared distance, and is up to halved as the confidence falls."""
    return (1 + confidence) / 2 / (1 + distance)


def in_rising_order(familiarities: np.ndarray) -> np.ndarray:
    """Held-out examples' familiarities, as a head keeps them."""
    return np.sort(familiarities).clip(1e-6).astype(np.float32)


def strictness_of(unknown: float | str) -> float:
    """The share that `unknown` stands for: "off", or a number, which may be written as text."""
    text = str(unknown).lower()
    try:
        strictness = 0.0 if text == "off" else float(text)
    except ValueError:
        strictness = math.nan
    if not 0 <= strictness <= 1:
        raise UserError(f"`unknown` takes 'off' or a strictness from 0 to 1, such as 0.1, not {unknown!r}.")
    return strictness


def _softmax(logits: Array, xp: ModuleType) -> Array:
    odds = xp.exp(logits - xp.max(logits, axis=1, keepdims=True))
    return odds / xp.sum(odds, axis=1, keepdims=True)


def _sigmoid(logits: Array, xp: ModuleType) -> Array:
    return 1 / (1 + xp.exp(xp.minimum(-logits, np.float32(80))))


def _squared_lengths(rows: Array, xp: ModuleType) -> Array:
    # NumPy's `vecdot` makes no copy of the rows. TensorFlow lacks it.
    return np.vecdot(rows, rows) if xp is np else xp.sum(rows * rows, axis=1)
