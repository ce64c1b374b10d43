"""The heads, which turn features into answers, and which are nothing but arrays.

A head decides with the functions of a module `xp`: NumPy for `predict`, and `tf.experimental.numpy` for an
export's graph. So both run the same lines.

A picture's familiarity says how much it resembles the examples, from 0 to 1. Below a threshold, the picture
is unknown.
"""

import dataclasses
import functools
import math
from collections.abc import Sequence
from types import ModuleType
from typing import ClassVar, NamedTuple

import numpy as np

from fewshot_tf.classifier.features.layout import RunAdapter
from fewshot_tf.classifier.head.arithmetic import (
    ZERO,
    Array,
    no_values,
    sigmoid,
    softmax,
    squared_lengths,
)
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


@dataclasses.dataclass(frozen=True, eq=False, kw_only=True)
class Head:
    """What all heads share. They work on rows, `(features - mean) * scales`."""

    kind: ClassVar[str]
    choice: HeadChoice
    mean: np.ndarray
    scales: np.ndarray
    held_out_familiarities: np.ndarray = dataclasses.field(default_factory=no_values)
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
    held_out_right: np.ndarray = dataclasses.field(default_factory=no_values)
    """Whether each example of the estimate was right when it was held out."""

    @property
    def class_count(self) -> int:
        return len(self.bias)

    @functools.cached_property
    def _joined(self) -> tuple[np.ndarray, np.ndarray]:
        """The kernel beside the usual axes, for one product with both; and the prototypes on the axes."""
        axes = self.usual_axes if self.usual_axes.size else self.kernel[:, :0]
        return np.concatenate([self.kernel, axes], axis=1), self.prototypes @ axes

    def _judge(self, features: Array, xp: ModuleType) -> tuple[Array, Array]:
        rows = self._standardised(features)
        kernel_and_axes, prototypes_along_axes = self._joined
        products = rows @ kernel_and_axes
        probabilities = softmax(products[:, : self.class_count] + self.bias, xp)
        likeliest = xp.argmax(probabilities, axis=1)
        rows -= xp.take(self.prototypes, likeliest, axis=0)
        distances = squared_lengths(rows, xp)
        if self.usual_axes.size:
            along_axes = products[:, self.class_count :] - xp.take(prototypes_along_axes, likeliest, axis=0)
            distances -= squared_lengths(along_axes, xp)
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
        by_names = softmax(features[:, : len(self.mean)] @ self.name_kernel, xp)
        probabilities = by_names * self.is_bare
        if not self.is_bare.all():
            rest = xp.sum(by_names - probabilities, axis=1, keepdims=True)
            probabilities += rest * softmax(self._standardised(features) @ self.kernel + self.bias, xp)
        return probabilities, familiarity(0, xp.max(probabilities, axis=1))


@dataclasses.dataclass(frozen=True, eq=False, kw_only=True)
class MultiLabelHead(Head):
    """Any number of classes a picture, each with a probability of its own. It calls nothing unknown.

    A class's logit has a part from the rows, and one from how closely the picture matches each rare patch.
    """

    kind = "multi-label"
    kernel: np.ndarray
    bias: np.ndarray
    thresholds: np.ndarray
    """A picture has a class if its probability is at least this, `[classes]`."""
    patch_centre: np.ndarray
    rare_patches: np.ndarray
    """Directions from the centre, `[count, width]`. It is empty if the backbone gives no patches."""
    usual_matches: np.ndarray
    """How closely the examples match each rare patch, on average."""
    patch_kernel: np.ndarray
    """`[rare patches, classes]`."""
    held_out_right: np.ndarray
    """Whether each example of the estimate got all its classes right when it was held out."""

    @property
    def class_count(self) -> int:
        return len(self.bias)

    def decide(self, features: Array, strictness: float, xp: ModuleType = np) -> Decision:
        """The confidence is the probability that every class is rightly given or withheld."""
        decision = super().decide(features, strictness, xp)
        probabilities = decision.probabilities
        of_being_right = xp.where(self.present(probabilities), probabilities, 1 - probabilities)
        return decision._replace(confidences=xp.prod(of_being_right, axis=1))

    def present(self, probabilities: Array) -> Array:
        """Whether each picture has each class."""
        return probabilities >= self.thresholds

    def threshold(self, strictness: float) -> float:
        return 0.0

    def patch_evidence(self, features: np.ndarray, class_number: int) -> np.ndarray:
        """What each patch of one picture adds to a class's logit, as the best match of some rare patches."""
        patches = features[len(self.mean) :].reshape(-1, len(self.patch_centre))
        cosines = patch_directions(patches, self.patch_centre) @ self.rare_patches.T
        excess = np.maximum(cosines.max(axis=0) - self.usual_matches, 0)  # what is absent has no place
        return np.bincount(cosines.argmax(axis=0), excess * self.patch_kernel[:, class_number], len(patches))

    def _judge(self, features: Array, xp: ModuleType) -> tuple[Array, Array]:
        logits = self._standardised(features) @ self.kernel + self.bias
        if len(self.rare_patches):
            matches = best_matches(features[:, len(self.mean) :], self.patch_centre, self.rare_patches, xp)
            logits += (matches - self.usual_matches) @ self.patch_kernel
        probabilities = sigmoid(logits, xp)
        return probabilities, probabilities[:, 0] * 0 + 1


def patch_directions(patches: Array, centre: np.ndarray, xp: ModuleType = np) -> Array:
    """From the centre to each of the patches, `[count, width]`, at unit length."""
    centred = patches - centre
    return centred / xp.sqrt(squared_lengths(centred, xp) + np.float32(1e-12))[:, None]


def best_matches(patches: Array, centre: np.ndarray, rare: np.ndarray, xp: ModuleType = np) -> Array:
    """Each picture's best cosine with each rare patch, `[count, rare]`. Its patches stand in one row."""
    directions = patch_directions(xp.reshape(patches, [-1, len(centre)]), centre, xp)
    cosines = xp.reshape(directions @ rare.T, [-1, patches.shape[1] // len(centre), len(rare)])
    return xp.max(cosines, axis=1)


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
