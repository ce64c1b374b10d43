"""What a classifier keeps of the pictures that it learns from. All are checked before any is embedded."""

import dataclasses
import os
from collections import defaultdict
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

import numpy as np

from fewshot_tf.classifier.data.label_sets import label_of
from fewshot_tf.classifier.data.labels import LabelledPicture
from fewshot_tf.classifier.data.pictures import keep_thumbnail, pixel_digest, read_each, thumbnail
from pipelines.errors import UserError, some_of
from pipelines.framing import Framing
from pipelines.progress import log
from pipelines.walk import portable

MOST_EXAMPLES = 10_000
MOST_CLASSES = 2_000
LEAST_OF_ONE_CLASS = 5


@dataclasses.dataclass(frozen=True, eq=False)
class ExampleSet:
    """Examples as columns. It holds no pixels: the features let classes change when the photos are gone."""

    labels: np.ndarray
    """As the user spelt them."""
    names: np.ndarray
    """A path, or `<picture N>`."""
    digests: np.ndarray
    """Each picture's `pixel_digest`."""
    features: np.ndarray
    """The encoder's, float32 `[examples, dim]`."""
    groups: np.ndarray
    """Examples with one group's name are held out together. An empty name is no group."""
    in_estimate: np.ndarray
    """False for an example that cannot judge the classifier, such as a guess that was accepted."""
    sources: np.ndarray
    """The folder, table or zip that each came from, if any."""

    @classmethod
    def of(
        cls,
        labels: Iterable[str],
        names: Iterable[str],
        digests: Iterable[str],
        features: Any,
        groups: Iterable[str] | None = None,
        in_estimate: Iterable[bool] | None = None,
        sources: Iterable[str] | None = None,
    ) -> "ExampleSet":
        """From a sequence for each column. Without the last three, all examples are alike in those."""
        count = len(features)

        def texts(column: Iterable[str] | None) -> np.ndarray:
            return np.array([""] * count if column is None else [str(text) for text in column], object)

        examples = cls(
            labels=texts(labels),
            names=texts(names),
            digests=texts(digests),
            features=np.asarray(features, np.float32),
            groups=texts(groups),
            in_estimate=np.ones(count, bool) if in_estimate is None else np.fromiter(in_estimate, bool),
            sources=texts(sources),
        )
        if any(len(column) != count for column in vars(examples).values()):
            raise ValueError("the examples' columns differ in length")
        return examples

    def __len__(self) -> int:
        return len(self.labels)

    @property
    def classes(self) -> list[str]:
        """The labels that occur, in order."""
        return sorted(set(self.labels))

    def label_numbers(self) -> np.ndarray:
        """Each example's place in `classes`."""
        return np.unique(self.labels, return_inverse=True)[1]

    def take(self, rows: Any) -> "ExampleSet":
        """The examples at these places, or those of a mask."""
        return ExampleSet(**{name: column[rows] for name, column in vars(self).items()})

    def with_columns(self, **columns: np.ndarray) -> "ExampleSet":
        return dataclasses.replace(self, **columns)

    def in_order(self) -> "ExampleSet":
        """By label and content, so that the order in which they were given changes nothing.

        A copy within a class would count twice, so only the first is kept.
        """
        first_rows: dict[tuple[str, str], int] = {}
        for row, key in enumerate(zip(self.labels, self.digests, strict=True)):
            first_rows.setdefault(key, row)
        rows = [first_rows[key] for key in sorted(first_rows)]
        return self if rows == list(range(len(self))) else self.take(rows)

    def with_labels_joined(self) -> "ExampleSet":
        """A picture that stands several times, such as one in two class folders, gets all its labels."""
        labels_by_digest = defaultdict(list)
        for digest, label in zip(self.digests, self.labels, strict=True):
            labels_by_digest[digest].append(label)
        labels = np.array([label_of(labels_by_digest[digest]) for digest in self.digests], object)
        return self.with_columns(labels=labels)

    def updated(self, new: "ExampleSet") -> "ExampleSet":
        """With the new examples too. A picture that is here already gets the label that it has there."""
        new_digests = set(new.digests)
        new_pairs = set(zip(new.labels, new.digests, strict=True))
        stays = [
            digest not in new_digests or (label, digest) in new_pairs
            for label, digest in zip(self.labels, self.digests, strict=True)
        ]
        old = self.take(np.array(stays, bool))
        columns = {name: np.concatenate([column, vars(new)[name]]) for name, column in vars(old).items()}
        return ExampleSet(**columns).in_order()

    def rows_of(self, example: str | os.PathLike[str] | int) -> list[int]:
        """Where an example stands, from its name or its place. A picture in two classes stands twice."""
        if isinstance(example, int | np.integer):
            if not 0 <= example < len(self):
                raise UserError(f"There is no example {example}. They count from 0 to {len(self) - 1}.")
            return [int(example)]
        if not isinstance(example, str | os.PathLike):
            raise UserError("Give an example by its name or its place, as `examples` lists them.")
        wanted = portable(os.fspath(example))
        rows = [
            row for row, name in enumerate(self.names) if os.path.abspath(name) == os.path.abspath(wanted)
        ]
        if not rows:
            raise UserError(
                f"No example is called {wanted}. Their names are like {some_of(self.names.tolist(), 3)}."
            )
        if len(set(self.digests[rows])) > 1:
            raise UserError(f"{len(rows)} examples are called {wanted}. Give its place in `examples`.")
        return rows


class ReadPictures(NamedTuple):
    """Labelled pictures that are known to be readable, in the order of `ExampleSet.in_order`."""

    listed: list[LabelledPicture]
    digests: list[str]

    def with_features(self, features: np.ndarray) -> ExampleSet:
        return ExampleSet.of(
            labels=[labelled.label for labelled in self.listed],
            names=[portable(labelled.picture.name) for labelled in self.listed],
            digests=self.digests,
            features=features,
            groups=[labelled.group for labelled in self.listed],
            in_estimate=[labelled.in_estimate for labelled in self.listed],
            sources=[labelled.source for labelled in self.listed],
        )


def read_examples(
    listed: Sequence[LabelledPicture],
    framing: Framing,
    skip_unreadable: bool = False,
    known_labels: Sequence[str] = (),
) -> ReadPictures:
    """Read every picture once, and leave out the copies within a class.

    `known_labels` has an entry for each example that the classifier has already, and for each bare class.
    """
    kept: dict[tuple[str, str], LabelledPicture] = {}
    copies, faults = [], []
    pictures = [labelled.picture for labelled in listed]
    for labelled, decoded in zip(listed, read_each(pictures, framing), strict=True):
        if decoded.pixels is None:
            faults.append(f"{decoded.name} ({decoded.fault})")
            continue
        digest = pixel_digest(decoded.pixels)
        if (labelled.label, digest) in kept:
            copies.append(decoded.name)
        else:
            kept[labelled.label, digest] = labelled
            keep_thumbnail(digest, thumbnail(decoded.pixels))
    if faults and not skip_unreadable:
        raise UserError(
            f"{len(faults):,} of the pictures cannot be read: {some_of(faults)}. Replace or remove them, "
            "or pass `skip_unreadable=True`."
        )
    if faults:
        log.warning("Left out what cannot be read: %s.", some_of(faults))
    if copies:
        log.info("Left out copies of other examples of the same class: %s.", some_of(copies, 3))
    labels = [*known_labels, *(label for label, _ in kept)]
    lost = sorted({labelled.label for labelled in listed} - set(labels))
    if lost:
        log.warning("These classes have no readable picture, and are left out: %s.", some_of(lost))
    # A class that is lost must not turn the classifier into one of a single class.
    check_counts(labels, least_classes=2 if lost else 1)
    keys = sorted(kept)
    return ReadPictures([kept[key] for key in keys], [digest for _, digest in keys])


def check_counts(labels: Sequence[str], least_classes: int = 1) -> None:
    """Refuse too few or too many. A lone class needs a few pictures to hold out."""
    classes = sorted(set(labels))
    if len(classes) < least_classes or (len(classes) == 1 and len(labels) < LEAST_OF_ONE_CLASS):
        found = f"only one, '{classes[0]}'" if classes else "none"
        or_more = f", or {LEAST_OF_ONE_CLASS} pictures of one" if least_classes == 1 else ""
        raise UserError(
            f"A classifier needs at least two classes{or_more}, and there is {found}. "
            "Add pictures of another class."
        )
    if len(labels) > MOST_EXAMPLES or len(classes) > MOST_CLASSES:
        raise UserError(
            f"There are {len(labels):,} pictures in {len(classes):,} classes; the limits are "
            f"{MOST_EXAMPLES:,} and {MOST_CLASSES:,}. A few pictures a class are enough: keep a sample."
        )
