"""The head of an inspection. `one_class.py` fits it."""

import dataclasses
from types import ModuleType

import numpy as np

from fewshot_tf.classifier.head.arithmetic import (
    ZERO,
    Array,
    bounded_log,
    no_values,
    sigmoid,
    softmax,
    squared_lengths,
)
from fewshot_tf.classifier.head.heads import DEFAULT_STRICTNESS, Decision, Head

# The kinds of distance, in their order.
WHOLE, PATCHES, REGIONS = range(3)
CENTRES_AT_ONCE = 2048
WORST_SHARE = 0.01
# A typical example of a lone class has the sigmoid of this as its familiarity.
TYPICAL_LOGIT = 1.0
KNOWN_DEFECT_WEIGHT = 4.0
# In deviations of good pictures.
LEAD_TO_SHOW_REGIONS = 0.5
# Neither is calibrated: they only spread an inspection's confidences over their range.
CONFIDENCE_SHARPNESS = 4.0
KIND_SHARPNESS = 5.0


@dataclasses.dataclass(frozen=True, eq=False, kw_only=True)
class OneClassHead(Head):
    """An inspection: one class of good pictures, from which anything else differs.

    A picture gets three distances, and the strangest counts. They are that to the nearest good example, that
    of its worst patches from good patches (Roth et al., 2022; Damm et al., 2025), and the same for regions,
    in which a faint but wide defect stands out. A patch counts for more if it looks like a blemish, and for
    less at a place where good pictures vary too.

    Without examples of defects, a strange picture is unknown. With them, a patch that differs in the way of
    a known defect counts for more, and a strange picture gets the likeliest kind of defect.
    """

    kind = "one class"
    example_rows: np.ndarray
    """Those of the good examples."""
    typical: np.ndarray = dataclasses.field(default_factory=no_values)
    """The median and the deviation of each kind of log distance over held-out examples, `[2, kinds]`."""
    centring: np.ndarray = dataclasses.field(default_factory=lambda: np.zeros(1, np.float32))
    """As the only entry, the share of a picture's mean patch that is taken from each of its patches."""
    whitening: np.ndarray = dataclasses.field(default_factory=no_values)
    """`[width, width]`. It shrinks the directions in which good patches vary. Without patches it is empty."""
    patch_centres: np.ndarray = dataclasses.field(default_factory=no_values)
    """The means of clusters of whitened good patches, `[centres, width]`."""
    blemish_kernel: np.ndarray = dataclasses.field(default_factory=no_values)
    """`[width]`, or empty. Its product with a patch is added to the logarithm of the patch's distance."""
    place_weights: np.ndarray = dataclasses.field(default_factory=no_values)
    """A factor for the distance at each place, `[patches]`, or empty."""
    region_shares: np.ndarray = dataclasses.field(default_factory=no_values)
    """Each patch's share in each region of its tile, `[patches, regions]`, or empty."""
    region_whitening: np.ndarray = dataclasses.field(default_factory=no_values)
    region_centres: np.ndarray = dataclasses.field(default_factory=no_values)
    good_class: np.ndarray = dataclasses.field(default_factory=lambda: np.zeros(1, int))
    """Its number, as the only entry."""
    defect_classes: np.ndarray = dataclasses.field(default_factory=no_values)
    """The class of each example of a defect."""
    defect_rows: np.ndarray = dataclasses.field(default_factory=no_values)
    defect_directions: np.ndarray = dataclasses.field(default_factory=no_values)
    """How each of them differs from good patches, `[width, defects]`, at unit length."""

    @property
    def class_count(self) -> int:
        return 1 + len(np.unique(self.defect_classes))

    @property
    def has_patches(self) -> bool:
        return bool(self.patch_centres.size)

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
        confidences = sigmoid(good_logits, xp)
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

    def log_distances_of_wholes(self, features: np.ndarray) -> np.ndarray:
        """The logarithm of each picture's squared distance to the nearest good example."""
        return self._log_distance_to(self.example_rows, features, np)

    def patch_distances(self, features: np.ndarray) -> np.ndarray:
        """How strange each patch of each picture is, `[count, patches]`."""
        return self._patch_distances(features, self.patch_differences(features), np)

    def patch_differences(self, features: Array, xp: ModuleType = np) -> Array:
        """Each whitened patch less the nearest centre of good ones, `[count, patches, width]`."""
        return _from_nearest_centres(self._patches(features, xp), self.whitening, self.patch_centres, xp)

    def region_distances(self, features: Array, xp: ModuleType = np) -> Array:
        """How strange each region of each picture is, `[count, regions]`."""
        regions = regions_of(self._patches(features, xp), self.region_shares, xp)
        differences = _from_nearest_centres(regions, self.region_whitening, self.region_centres, xp)
        return xp.sum(differences * differences, axis=2)

    def place_distances(self, row: np.ndarray) -> np.ndarray:
        """One picture's distance at each patch, in units of a usual good picture's worst.

        They are the regions' where those are clearly stranger, and else the patches' own, which are sharper.
        """
        medians, deviations = self.typical
        of_patches = self.patch_distances(row[None])[0]
        if self.region_centres.size:
            of_regions = self.region_distances(row[None])[0]
            logs = np.concatenate([log_of_worst(of_patches[None]), log_of_worst(of_regions[None])])
            patch_strangeness, region_strangeness = (logs - medians[PATCHES:]) / deviations[PATCHES:]
            if region_strangeness > patch_strangeness + LEAD_TO_SHOW_REGIONS:
                by_tile = of_regions.reshape(-1, self.region_shares.shape[1])
                spread = by_tile @ self.region_shares.T / self.region_shares.sum(axis=1)
                return spread.ravel() / np.exp(medians[REGIONS])
        return of_patches / np.exp(medians[PATCHES])

    def familiarities_of(self, log_distances: Array, xp: ModuleType = np) -> Array:
        return sigmoid(self._logits_of(log_distances, xp), xp)

    def _logits_of(self, log_distances: Array, xp: ModuleType) -> Array:
        medians, deviations = self.typical[:, : log_distances.shape[1]]
        strangeness = xp.max((log_distances - medians) / deviations, axis=1)
        return TYPICAL_LOGIT - strangeness / 2

    def _log_distances(self, features: Array, differences: Array | None, xp: ModuleType) -> Array:
        """Those of the whole, of the worst patches and of the worst regions, `[count, kinds]`."""
        logs = [self._log_distance_to(self.example_rows, features, xp)]
        if differences is not None:
            logs.append(log_of_worst(self._patch_distances(features, differences, xp), xp))
        if self.region_centres.size:
            logs.append(log_of_worst(self.region_distances(features, xp), xp))
        return xp.stack(logs, axis=1)

    def _log_distance_to(self, example_rows: np.ndarray, features: Array, xp: ModuleType) -> Array:
        rows = self._standardised(features)
        to_examples = squared_lengths(example_rows, np) - 2 * (rows @ example_rows.T)
        return bounded_log(xp.min(to_examples, axis=1) + squared_lengths(rows, xp), xp)

    def _patches(self, features: Array, xp: ModuleType) -> Array:
        """`[count, patches, width]`. Centring takes away what a whole picture shares, such as its light."""
        columns = features[:, len(self.mean) :]
        width = len(self.whitening)
        patches = xp.reshape(columns, [-1, columns.shape[1] // width, width])
        return patches - self.centring * xp.mean(patches, axis=1, keepdims=True)

    def _patch_distances(self, features: Array, differences: Array, xp: ModuleType) -> Array:
        """Squared lengths, in which the part along the best-fitting known defect counts for more."""
        distances = xp.sum(differences * differences, axis=2)
        if self.defect_directions.size:
            along_defect = xp.maximum(xp.max(differences @ self.defect_directions, axis=2), ZERO)
            distances = distances + KNOWN_DEFECT_WEIGHT * along_defect * along_defect
        if self.blemish_kernel.size:
            distances = distances * xp.exp(xp.sum(self._patches(features, xp) * self.blemish_kernel, axis=2))
        if self.place_weights.size:
            distances = distances * self.place_weights
        return distances

    def _probabilities(self, good_logits: Array, differences: Array, xp: ModuleType) -> Array:
        """The likeliest kind of defect has the logit 0, so "good" wins exactly where its own is positive."""
        by_example = bounded_log(xp.max(differences @ self.defect_directions, axis=1), xp)
        by_example = KIND_SHARPNESS * (by_example - xp.max(by_example, axis=1, keepdims=True))
        logits = []
        for number in range(self.class_count):
            examples = np.flatnonzero(self.defect_classes == number)
            logits.append(
                xp.max(xp.take(by_example, examples, axis=1), axis=1) if len(examples) else good_logits
            )
        return softmax(xp.stack(logits, axis=1), xp)


def log_of_worst(distances: Array, xp: ModuleType = np) -> Array:
    """The logarithm of the mean distance of each picture's strangest patches, or regions."""
    worst_count = max(1, round(WORST_SHARE * distances.shape[1]))
    worst = xp.sort(distances, axis=1)[:, -worst_count:]
    return bounded_log(xp.mean(worst, axis=1), xp)


def regions_of(patches: Array, shares: np.ndarray, xp: ModuleType = np) -> Array:
    """From `[count, patches, width]`, the mean patch of each region, `[count, regions, width]`."""
    _, patch_count, width = patches.shape
    patches_a_tile, regions_a_tile = shares.shape
    by_tile = xp.reshape(patches, [-1, patches_a_tile, width])
    lines = xp.reshape(xp.transpose(by_tile, [0, 2, 1]), [-1, patches_a_tile])
    means = xp.transpose(xp.reshape(lines @ shares, [-1, width, regions_a_tile]), [0, 2, 1])
    return xp.reshape(means, [-1, patch_count // patches_a_tile * regions_a_tile, width])


def _from_nearest_centres(
    parts: Array, whitening: np.ndarray, all_centres: np.ndarray, xp: ModuleType
) -> Array:
    """Patches or regions, `[count, parts, width]`, whitened, and each less its nearest centre."""
    _, part_count, width = parts.shape
    whitened = xp.reshape(parts, [-1, width]) @ whitening
    least_distances, differences = None, None
    for first in range(0, len(all_centres), CENTRES_AT_ONCE):
        centres = all_centres[first : first + CENTRES_AT_ONCE]
        closeness = whitened @ centres.T - squared_lengths(centres, np) / 2
        found = whitened - xp.take(centres, xp.argmax(closeness, axis=1), axis=0)
        distances = squared_lengths(found, xp)[:, None]
        if differences is not None:
            found = xp.where(distances < least_distances, found, differences)
            distances = xp.minimum(distances, least_distances)
        least_distances, differences = distances, found
    return xp.reshape(differences, [-1, part_count, width])
