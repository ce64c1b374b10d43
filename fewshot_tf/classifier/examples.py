"""The labelled pictures that a classifier learns from. All are checked before any is embedded."""

import hashlib
import os
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from fewshot_tf.classifier.arrays import PixelRanges
from fewshot_tf.classifier.inputs import (
    Named,
    Pictures,
    is_path,
    named_pictures,
    picture_size,
    read_in_batches,
    thumbnail,
)
from fewshot_tf.classifier.labels import label_text, label_texts
from pipelines.errors import UserError, some_of
from pipelines.framing import Framing
from pipelines.progress import log, progress_bar
from pipelines.sources.archive import is_archive
from pipelines.sources.labelled import read_labels
from pipelines.walk import portable

MOST_EXAMPLES, MOST_CLASSES = 10_000, 2_000
LEAST_OF_ONE_CLASS = 5
Examples = Pictures | Mapping[Any, Pictures]
Labels = str | bytes | float | Iterable[Any] | None


class Labelled(NamedTuple):
    label: str
    named: Named
    split: str | None = None


class Example(NamedTuple):
    """What a classifier keeps of a picture, besides its features."""

    label: str
    name: str
    digest: str
    """Of the framed pixels."""
    thumbnail: bytes


def list_examples(examples: Examples, labels: Labels) -> list[Labelled]:
    """Each picture with its label. Those from a folder, a table or a zip may have a split, `test` too."""
    ranges = PixelRanges()
    if isinstance(examples, Mapping):
        if labels is not None:
            raise UserError("A mapping of label to pictures needs no `labels`. Drop them.")
        texts = [label_text(label, "A label in the mapping") for label in examples]
        return [one for pair in zip(examples.values(), texts, strict=True) for one in _paired(*pair, ranges)]
    if labels is not None:
        return _paired(examples, labels, ranges)
    if not is_path(examples):
        raise UserError("These pictures have no labels. Give `labels`, or a mapping of label to pictures.")
    return _from_disk(Path(examples).expanduser())  # type: ignore[arg-type]


def list_to_learn(examples: Examples, labels: Labels) -> list[Labelled]:
    """`list_examples`, where a folder of nothing but pictures is one class."""
    if labels is None and is_path(examples):
        return _from_disk(Path(examples).expanduser(), flat_is_class=True)  # type: ignore[arg-type]
    return list_examples(examples, labels)


def _paired(given: Pictures, labels: Labels, ranges: PixelRanges) -> list[Labelled]:
    pictures = list(named_pictures(given, ranges))
    if not pictures:
        raise UserError(f"There are no pictures for {labels!r}. Give at least one for each class.")
    if len(texts := label_texts(labels, len(pictures))) != len(pictures):
        raise UserError(
            f"There are {len(pictures)} pictures and {len(texts)} labels. Give one label for each."
        )
    return [Labelled(text, named) for text, named in zip(texts, pictures, strict=True)]


def _from_disk(place: Path, flat_is_class: bool = False) -> list[Labelled]:
    """A picture in a zip goes by its name there, and not by that of its copy in the cache."""
    files = read_labels(place, flat_is_class=flat_is_class)
    is_packed = is_archive(place)
    return [
        Labelled(
            file.label,
            Named(str(place / file.name if is_packed else Path(file.path)), Path(file.path)),
            file.split,
        )
        for file in sorted(files, key=lambda file: (file.label, file.name))
    ]


def check_counts(labels: Sequence[str], least: int = 1) -> None:
    """`least` classes are needed, and a lone class needs a few pictures to hold out."""
    classes = sorted(set(labels))
    if len(classes) < least or (len(classes) == 1 and len(labels) < LEAST_OF_ONE_CLASS):
        found = f"only one, '{classes[0]}'" if classes else "none"
        or_more = f", or {LEAST_OF_ONE_CLASS} pictures of one" if least == 1 else ""
        raise UserError(
            f"A classifier needs at least two classes{or_more}, and there is {found}. "
            "Add pictures of another class."
        )
    if len(labels) > MOST_EXAMPLES or len(classes) > MOST_CLASSES:
        raise UserError(
            f"There are {len(labels):,} pictures in {len(classes):,} classes; the limits are "
            f"{MOST_EXAMPLES:,} and {MOST_CLASSES:,}. A few pictures a class are enough: keep a sample."
        )


def warn_if_not_cropped(listed: Sequence[Labelled], framing: Framing) -> None:
    """For a crop that the caller chose: pictures of the input's very size are taken as framed."""
    if framing.crop == 1:
        return
    if count := sum(picture_size(one.named) == (framing.size, framing.size) for one in listed):
        log.warning(
            "`crop` has no effect on %d of the %d examples: a picture that is already %d × %d is taken as "
            "framed. Crop them yourself, or choose another `size`.",
            *(count, len(listed), framing.size, framing.size),
        )


def places_of(example: str | os.PathLike[str] | int, examples: Sequence[Example]) -> list[int]:
    """Where an example stands, from its name or its place. A picture that is in two classes stands twice."""
    if isinstance(example, int | np.integer):
        if not 0 <= example < len(examples):
            raise UserError(f"There is no example {example}. They count from 0 to {len(examples) - 1}.")
        return [int(example)]
    if not is_path(example):
        raise UserError("Give an example by its name or its place, as `examples` lists them.")
    name, names = portable(os.fspath(example)), [one.name for one in examples]
    places = [n for n, own in enumerate(names) if os.path.abspath(own) == os.path.abspath(name)]
    if not places:
        raise UserError(f"No example is called {name}. Their names are like {some_of(names, 3)}.")
    if len({examples[n].digest for n in places}) > 1:
        raise UserError(f"{len(places)} examples are called {name}. Give its place in `examples`.")
    return places


def pixel_digest(pixels: np.ndarray) -> str:
    return hashlib.sha256(pixels.tobytes()).hexdigest()[:32]


def read_examples(
    listed: Sequence[Labelled],
    framing: Framing,
    skip_unreadable: bool,
    known: Sequence[Example] = (),
    named_classes: Sequence[str] = (),
) -> list[tuple[Example, Named]]:
    """Each new example with its picture. A copy within a class would count twice, so it is left out."""
    seen = {(example.label, example.digest) for example in known}
    kept, copies, faults = [], [], []
    reads = (read for batch in read_in_batches((one.named for one in listed), framing) for read in batch)
    with progress_bar("Reading", len(listed), "picture") as bar:
        for (label, named, _), read in zip(listed, reads, strict=True):
            bar.update()
            if read.pixels is None:
                faults.append(f"{named.name} ({read.fault})")
            elif (label, digest := pixel_digest(read.pixels)) in seen:
                copies.append(named.name)
            else:
                seen.add((label, digest))
                kept.append((Example(label, portable(named.name), digest, thumbnail(read.pixels)), named))
    if faults and not skip_unreadable:
        raise UserError(
            f"{len(faults):,} of the pictures cannot be read: {some_of(faults)}. Replace or remove them, "
            "or pass `skip_unreadable=True`."
        )
    if faults:
        log.warning("Left out what cannot be read: %s.", some_of(faults))
    if copies:
        log.info("Left out copies of other examples of the same class: %s.", some_of(copies, 3))
    examples = [*known, *(example for example, _ in kept)]
    if lost := sorted({one.label for one in listed} - {example.label for example in examples}):
        log.warning("These classes have no readable picture, and are left out: %s.", some_of(lost))
    # A class that is lost must not turn the classifier into one of a single class.
    check_counts([example.label for example in examples] + [*named_classes], 2 if lost else 1)
    return kept
