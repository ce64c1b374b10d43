"""The labelled pictures that a classifier learns from. All are checked before any is embedded."""

import hashlib
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from fewshot_tf.classifier.inputs import Named, Pictures, is_path, named_pictures, read_in_batches, thumbnail
from pipelines.errors import UserError, some_of
from pipelines.framing import Framing
from pipelines.progress import log, progress_bar
from pipelines.sources.labelled import labelled_files
from pipelines.walk import portable

MOST_EXAMPLES, MOST_CLASSES = 10_000, 2_000
Examples = Pictures | Mapping[Any, Pictures]
Labels = str | Iterable[Any] | None


class Labelled(NamedTuple):
    label: str
    named: Named


class Example(NamedTuple):
    """What a classifier keeps of a picture, besides its features."""

    label: str
    name: str
    digest: str
    """Of the framed pixels."""
    thumbnail: bytes


def list_examples(examples: Examples, labels: Labels) -> list[Labelled]:
    if isinstance(examples, Mapping):
        if labels is not None:
            raise UserError("A mapping of label to pictures needs no `labels`. Drop them.")
        return [one for label, own in examples.items() for one in list_examples(own, str(label))]
    if labels is None:
        if not is_path(examples):
            raise UserError(
                "These pictures have no labels. Give `labels`, or a mapping of label to pictures."
            )
        return [Labelled(label, Named(str(file), file)) for label, file in labelled_files(Path(examples))]  # type: ignore[arg-type]
    pictures = list(named_pictures(examples))
    texts = [labels] * len(pictures) if isinstance(labels, str) else [str(label) for label in labels]
    if not pictures:
        raise UserError(f"There are no pictures for {labels!r}. Give at least one for each class.")
    if len(texts) != len(pictures):
        raise UserError(
            f"There are {len(pictures)} pictures and {len(texts)} labels. Give one label for each."
        )
    if not all(text.strip() for text in texts):
        raise UserError("A label is empty. Give each class a name.")
    return [Labelled(portable(text), named) for text, named in zip(texts, pictures, strict=True)]


def check_counts(labels: Sequence[str]) -> None:
    classes = sorted(set(labels))
    if len(classes) < 2:
        found = f"only one, '{classes[0]}'" if classes else "none"
        raise UserError(
            f"A classifier needs at least two classes, and there is {found}. Add pictures of another class."
        )
    if len(labels) > MOST_EXAMPLES or len(classes) > MOST_CLASSES:
        raise UserError(
            f"There are {len(labels):,} pictures in {len(classes):,} classes; the limits are "
            f"{MOST_EXAMPLES:,} and {MOST_CLASSES:,}. A few pictures a class are enough: keep a sample."
        )


def read_examples(
    listed: Sequence[Labelled], framing: Framing, skip_unreadable: bool, known: Sequence[Example] = ()
) -> list[tuple[Example, Named]]:
    """Each new example with its picture. A copy within a class would count twice, so it is left out."""
    seen = {(example.label, example.digest) for example in known}
    kept, copies, faults = [], [], []
    reads = (read for batch in read_in_batches((one.named for one in listed), framing) for read in batch)
    with progress_bar("Reading", len(listed), "picture") as bar:
        for (label, named), read in zip(listed, reads, strict=True):
            bar.update()
            if read.pixels is None:
                faults.append(f"{named.name} ({read.fault})")
            elif (label, digest := hashlib.sha256(read.pixels.tobytes()).hexdigest()[:32]) in seen:
                copies.append(named.name)
            else:
                seen.add((label, digest))
                kept.append((Example(label, portable(named.name), digest, thumbnail(read.pixels)), named))
    if faults and not skip_unreadable:
        raise UserError(
            f"{len(faults):,} of the pictures cannot be read: {some_of(faults)}. Replace or remove them, "
            "or pass --skip-unreadable."
        )
    if faults:
        log.warning("Left out what cannot be read: %s.", some_of(faults))
    if copies:
        log.info("Left out copies of other examples of the same class: %s.", some_of(copies, 3))
    examples = [*known, *(example for example, _ in kept)]
    if lost := sorted({one.label for one in listed} - {example.label for example in examples}):
        log.warning("These classes have no readable picture, and are left out: %s.", some_of(lost))
    check_counts([example.label for example in examples])
    return kept
