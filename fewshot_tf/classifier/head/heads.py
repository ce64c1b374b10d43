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

CENTRES_AT_ONCE = 2048
WORST_PATCHES_SHARE = 0.01
# A typical example of a lone class has the sigmoid of this as its familiarity.
TYPICAL_LOGIT = 1.0
KNOWN_DEFECT_WEIGHT = 4.0
# Neither is calibrated: they only spread an inspection's confidences over their range.
CONFIDENCE_SHARPNESS = 4.0
KIND_SHARPNESS = 5.0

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

    @functools.cached_property
    def _joined(self) -> tuple[np.ndarray, np.ndarray]:
        """The kernel beside the usual axes, for one product with both; and the prototypes on the axes."""
        axes = self.usual_axes if self.usual_axes.size else self.kernel[:, :0]
        return np.concatenate([self.kernel, axes], axis=1), self.prototypes @ axes

    def _judge(self, features: Array, xp: ModuleType) -> tuple[Array, Array]:
        rows = self._standardised(features)
        kernel_and_axes, prototypes_along_axes = self._joined
        products = rows @ kernel_and_axes
        probabilities = _softmax(products[:, : self.class_count] + self.bias, xp)
        likeliest = xp.argmax(probabilities, axis=1)
        rows -= xp.take(self.prototypes, likeliest, axis=0)
        distances = _squared_lengths(rows, xp)
        if self.usual_axes.size:
            along_axes = products[:, self.class_count :] - xp.take(prototypes_along_axes, likeliest, axis=0)
            distances -= _squared_lengths(along_axes, xp)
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
    """An inspection: one class of good pictures, from which anything else differs.

    A picture is judged twice: by its distance to the nearest good example, and by how far its worst patches
    lie from good patches (Roth et al., 2022; Damm et al., 2025). The stranger of the two counts.

    Without examples of defects, a strange picture is unknown. With them, a patch that differs in the way of
    a known defect counts for more, and a strange picture gets the likeliest kind of defect.
    """

    kind = "one class"
    example_rows: np.ndarray
    """Those of the good examples."""
    typical: np.ndarray = dataclasses.field(default_factory=_no_values)
    """The median and the deviation of each kind of log distance over held-out examples, `[2, kinds]`."""
    whitening: np.ndarray = dataclasses.field(default_factory=_no_values)
    """`[width, width]`. It shrinks the directions in which good patches vary. Without patches it is empty."""
    patch_centres: np.ndarray = dataclasses.field(default_factory=_no_values)
    """The means of clusters of whitened good patches, `[centres, width]`."""
    good_class: np.ndarray = dataclasses.field(default_factory=lambda: np.zeros(1, int))
    """Its number, as the only entry."""
    defect_classes: np.ndarray = dataclasses.field(default_factory=_no_values)
    """The class of each example of a defect."""
    defect_rows: np.ndarray = dataclasses.field(default_factory=_no_values)
    defect_directions: np.ndarray = dataclasses.field(default_factory=_no_values)
    """How each of them differs from good patches, `[width, defects]`, at unit length."""

    @property
    def class_count(self) -> int:
        return 1 + len(np.unique(self.defect_classes))

    @property
    def has_patches(self) -> bool:
        return bool(self.patch_centres.size)

    @property
    def usual_worst_distance(self) -> float:
        """That of the worst patches of a typical good picture."""
        return float(np.exp(self.typical[0, 1]))

    def decide(self, features: Array, strictness: float, xp: ModuleType = np) -> Decision:
        """`strictness` is the share of good pictures that are not called good."""
        features = self._adapted(features, xp)
        differences = self.patch_differences(features, xp) if self.has_patches else None
        log_distances = self._log_distances(features, differences, xp)
        familiarities = self.familiarities_of(log_distances, xp)
        # Where everything is known or nothing is, the line between good and bad stays at its usual place.
        line = np.clip(
            self.threshold(strictness if 0 < strictness < 1 else DEFAULT_STRICTNESS), 1e-6, 1 - 1e-6
        )
        line_logit = np.float32(np.log(line / (1 - line)))
        good_logits = CONFIDENCE_SHARPNESS * (self._logits_of(log_distances, xp) - line_logit)
        confidences = _sigmoid(good_logits, xp)
        probabilities = familiarities[:, None] * 0 + 1
        threshold = np.float32(self.threshold(strictness))
        if len(self.defect_classes):
            probabilities = self._probabilities(good_logits, differences, xp)
            # A defect is no stranger, so only a picture that is unlike every example as a whole is unknown.
            rows = np.concatenate([self.example_rows, self.defect_rows])
            familiarities = self.familiarities_of(self._log_distance_to(rows, features, xp)[:, None], xp)
            confidences = xp.where(familiarities >= threshold, xp.max(probabilities, axis=1), confidences)
        return Decision(
            probabilities=probabilities,
            likeliest=xp.argmax(probabilities, axis=1),
            confidences=confidences,
            familiarities=familiarities,
            known=familiarities >= threshold,
        )

    def log_distances(self, features: np.ndarray) -> np.ndarray:
        """The logarithms of the squared distances of the whole and of the worst patches, `[count, kinds]`."""
        return self._log_distances(
            features, self.patch_differences(features) if self.has_patches else None, np
        )

    def patch_distances(self, features: np.ndarray) -> np.ndarray:
        """How strange each patch of each picture is, `[count, patches]`."""
        return self._weighted_lengths(self.patch_differences(features), np)

    def patch_differences(self, features: Array, xp: ModuleType = np) -> Array:
        """Each whitened patch less the nearest centre of good ones, `[count, patches, width]`."""
        columns = features[:, len(self.mean) :]
        width = len(self.whitening)
        patches = xp.reshape(columns, [-1, width]) @ self.whitening
        least_distances, differences = None, None
        for first in range(0, len(self.patch_centres), CENTRES_AT_ONCE):
            centres = self.patch_centres[first : first + CENTRES_AT_ONCE]
            closeness = patches @ centres.T - _squared_lengths(centres, np) / 2
            found = patches - xp.take(centres, xp.argmax(closeness, axis=1), axis=0)
            distances = _squared_lengths(found, xp)[:, None]
            if differences is not None:
                found = xp.where(distances < least_distances, found, differences)
                distances = xp.minimum(distances, least_distances)
            least_distances, differences = distances, found
        return xp.reshape(differences, [-1, columns.shape[1] // width, width])

    def familiarities_of(self, log_distances: Array, xp: ModuleType = np) -> Array:
        return _sigmoid(self._logits_of(log_distances, xp), xp)

    def _logits_of(self, log_distances: Array, xp: ModuleType) -> Array:
        medians, deviations = self.typical[:, : log_distances.shape[1]]
        strangeness = xp.max((log_distances - medians) / deviations, axis=1)
        return TYPICAL_LOGIT - strangeness / 2

    def _log_distances(self, features: Array, differences: Array | None, xp: ModuleType) -> Array:
        logs = [self._log_distance_to(self.example_rows, features, xp)]
        if differences is not None:
            distances = xp.sort(self._weighted_lengths(differences, xp), axis=1)
            worst_count = max(1, round(WORST_PATCHES_SHARE * distances.shape[1]))
            logs.append(_bounded_log(xp.mean(distances[:, -worst_count:], axis=1), xp))
        return xp.stack(logs, axis=1)

    def _log_distance_to(self, example_rows: np.ndarray, features: Array, xp: ModuleType) -> Array:
        rows = self._standardised(features)
        to_examples = _squared_lengths(example_rows, np) - 2 * (rows @ example_rows.T)
        return _bounded_log(xp.min(to_examples, axis=1) + _squared_lengths(rows, xp), xp)

    def _weighted_lengths(self, differences: Array, xp: ModuleType) -> Array:
        """Squared lengths, in which the part along the best-fitting known defect counts for more."""
        lengths = xp.sum(differences * differences, axis=2)
        if not self.defect_directions.size:
            return lengths
        along_defect = xp.maximum(xp.max(differences @ self.defect_directions, axis=2), ZERO)
        return lengths + KNOWN_DEFECT_WEIGHT * along_defect * along_defect

    def _probabilities(self, good_logits: Array, differences: Array, xp: ModuleType) -> Array:
        """The likeliest kind of defect has the logit 0, so "good" wins exactly where its own is positive."""
        by_example = _bounded_log(xp.max(differences @ self.defect_directions, axis=1), xp)
        by_example = KIND_SHARPNESS * (by_example - xp.max(by_example, axis=1, keepdims=True))
        logits = []
        for number in range(self.class_count):
            examples = np.flatnonzero(self.defect_classes == number)
            logits.append(
                xp.max(xp.take(by_example, examples, axis=1), axis=1) if len(examples) else good_logits
            )
        return _softmax(xp.stack(logits, axis=1), xp)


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
        probabilities = _sigmoid(logits, xp)
        return probabilities, probabilities[:, 0] * 0 + 1


HEAD_KINDS: dict[str, type[Head]] = {
    head.kind: head for head in (LinearHead, NamesHead, OneClassHead, MultiLabelHead)
}


def patch_directions(patches: Array, centre: np.ndarray, xp: ModuleType = np) -> Array:
    """From the centre to each of the patches, `[count, width]`, at unit length."""
    centred = patches - centre
    return centred / xp.sqrt(_squared_lengths(centred, xp) + np.float32(1e-12))[:, None]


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


def _softmax(logits: Array, xp: ModuleType) -> Array:
    odds = xp.exp(logits - xp.max(logits, axis=1, keepdims=True))
    return odds / xp.sum(odds, axis=1, keepdims=True)


def _bounded_log(values: Array, xp: ModuleType) -> Array:
    return xp.log(xp.maximum(values, np.float32(1e-4)))


def _sigmoid(logits: Array, xp: ModuleType) -> Array:
    return 1 / (1 + xp.exp(xp.minimum(-logits, np.float32(80))))


def _squared_lengths(rows: Array, xp: ModuleType) -> Array:
    # NumPy's `vecdot` makes no copy of the rows. TensorFlow lacks it.
    return np.vecdot(rows, rows) if xp is np else xp.sum(rows * rows, axis=1)
