"""What labelling ends with: the classifier, a table of all the pictures, and perhaps sorted copies."""

import os
from collections import Counter
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from fewshot_tf.classifier import (
    DESCRIPTION_FILE,
    MOST_EXAMPLES,
    UNKNOWN,
    BackboneSource,
    Classifier,
    ClassNames,
    Encoder,
    FitOptions,
    LabelledPicture,
    is_classifier,
    shown_labels,
)
from fewshot_tf.labelling.content import content_digest
from fewshot_tf.labelling.guesses import Guess, Guesses, guesses_for
from fewshot_tf.labelling.heap import Heap, HeapPicture
from fewshot_tf.labelling.journal import Journal, SavedClassifier
from fewshot_tf.labelling.label_table import Row, write_table
from fewshot_tf.labelling.labels import ACCEPTED, LabelState, counted
from fewshot_tf.labelling.lesson import Examples, classes_of, examples_among, named_classes
from fewshot_tf.reports.classifier.sorted_copies import check_sorting_folder, sorting_into
from pipelines.errors import UserError, some_of
from pipelines.outputs import refusal
from pipelines.progress import log
from pipelines.walk import portable

PICTURES_BETWEEN_NEWS = 50


class Backbone(NamedTuple):
    """The page's, which the saved classifier starts from."""

    source: BackboneSource
    encoder: Encoder
    names: ClassNames | None


class Plan(NamedTuple):
    """What finishing would do now."""

    classes: int
    given: int
    guessed: int
    losses: list[str]
    """Sentences, which the user has to agree to."""
    refusal: str | None

    def check(self, agreed_losses: list[str]) -> None:
        if self.refusal:
            raise UserError(self.refusal)
        if not set(self.losses) <= set(agreed_losses):
            raise UserError("Nothing was saved. Read what would be lost, and save again if you mean to.")


class Finishing:
    """Finishing is requested by the page, and then run by the thread that embeds.

    Args:
        out: the classifier's folder.
        copies: the folder for sorted copies.
        with_copies: whether they are wanted, until the page says otherwise.
        overwrite: whether it may replace a classifier that it did not write.
        try_tiles: whether it may read the examples in more tiles, as `fit` does, if that helps.
    """

    def __init__(
        self,
        out: Path,
        copies: Path,
        with_copies: bool = False,
        overwrite: bool = False,
        try_tiles: bool = True,
    ) -> None:
        self.out = out
        self.copies = copies
        self.with_copies = with_copies
        self.overwrite = overwrite
        self.try_tiles = try_tiles
        self.stage: str | None = None
        self.error: str | None = None
        self.result: dict[str, Any] | None = None
        self._agreed_losses: list[str] = []

    @property
    def is_requested(self) -> bool:
        return self.stage is not None

    def plan(
        self, heap: Heap, labels: LabelState, saved: SavedClassifier | None, names: ClassNames | None
    ) -> Plan:
        pictures = heap.pictures.values()
        readable = [picture for picture in pictures if not picture.fault]
        learnt = {
            picture.content: labels.given[picture.content].name
            for picture in readable
            if picture.content in labels.given and labels.given[picture.content].name
        }
        classes = set(learnt.values())
        classes.update(named_classes(labels, classes, names))
        given = sum(picture.content in labels.given for picture in pictures)
        guessed = sum(picture.content not in labels.given for picture in readable)
        losses = _labels_left_out(labels, learnt)
        fault = None
        if self._is_saved_here(saved):
            losses += _examples_lost(saved.examples if saved else {}, learnt)
        elif is_classifier(self.out) and self.overwrite:
            losses.append("It replaces a classifier that another command made or changed.")
        elif is_classifier(self.out):
            fault = str(foreign_classifier(self.out))
        if len(classes) < 2:
            fault = " ".join(["A classifier needs labelled pictures of two classes.", *losses[:1]])
        if heap.unread:
            fault = f"The folder is still being read, with {counted(heap.unread, 'picture')} to go."
        return Plan(len(classes), given, guessed, losses, fault)

    def request(self, with_copies: bool, agreed_losses: list[str]) -> None:
        if self.is_requested:
            raise UserError("It is being saved already.")
        self.with_copies = with_copies
        self._agreed_losses = agreed_losses
        self.error = None
        self.stage = "Waiting for the last pictures"

    def fail(self, message: str) -> None:
        self.error = message
        self.stage = None

    def run(self, heap: Heap, journal: Journal, backbone: Backbone, announce: Callable[[], None]) -> None:
        """A failure that the user can mend becomes `error`, so that the page can try again."""

        def begin(stage: str) -> None:
            self.stage = stage
            announce()

        try:
            self.result = self._save(heap, journal, backbone, begin)
            self.stage = None
        except (UserError, OSError) as error:
            self.fail(str(error))
        announce()

    def _save(
        self, heap: Heap, journal: Journal, backbone: Backbone, begin: Callable[[str], None]
    ) -> dict[str, Any]:
        labels = journal.state()
        if self.with_copies:
            check_sorting_folder(self.copies, [heap.folder])
        begin("Fitting the classifier")
        examples = examples_among(heap.embedded, labels.given, MOST_EXAMPLES)
        self.plan(heap, labels, journal.saved, backbone.names).check(self._agreed_losses)
        classifier = self._fit(examples, labels, backbone)
        # Fitting may take minutes, in which files can move and other commands can write.
        self.plan(heap, labels, journal.saved, backbone.names).check(self._agreed_losses)
        if any(picture.has_changed() for picture in examples):
            raise UserError("Nothing was saved, since labelled pictures changed meanwhile. Save again.")
        journal.restore()
        classifier.save(self.out, overwrite=True)  # the user has agreed to the plan
        learnt = {picture.content: label.name for picture, label in examples.items()}
        journal.note_saved(SavedClassifier(content_digest(self.out / DESCRIPTION_FILE), learnt))
        unlabelled = [picture for picture in heap.embedded if picture.content not in labels.given]
        guesses = _final_guesses(classifier, backbone.encoder, unlabelled, begin)
        begin("Writing the table")
        rows = _rows(heap, labels, guesses)
        table = write_table(self.out, rows.values())
        if self.with_copies:
            self._copy(rows, begin)
        log.info("Saved the classifier in %s, and every picture's label in %s.", self.out, table)
        origins = Counter(row.origin for row in rows.values())
        return {
            "classes": len(classifier.classes),
            "accuracy": classifier.report["accuracy"],
            "interval": classifier.report["interval"],
            "warnings": classifier.report["warnings"],
            "steps": labels.steps,
            "given": origins["given"],
            "guessed": origins["guessed"],
            "table": portable(str(table)),
            "copies": self.with_copies,
        }

    def _fit(self, examples: Examples, labels: LabelState, backbone: Backbone) -> Classifier:
        pictures = [
            LabelledPicture(label.name, picture.input, in_estimate=label.origin != ACCEPTED)
            for picture, label in examples.items()
        ]
        named = named_classes(labels, classes_of(examples), backbone.names)
        options = FitOptions(names=backbone.names, named_classes=named)
        return Classifier.from_pictures(
            backbone.source, pictures, options, encoder=backbone.encoder, try_tiles=self.try_tiles
        )

    def _is_saved_here(self, saved: SavedClassifier | None) -> bool:
        if not saved or not is_classifier(self.out):
            return False
        return content_digest(self.out / DESCRIPTION_FILE) == saved.checksum

    def _copy(self, rows: Mapping[HeapPicture, Row], begin: Callable[[str], None]) -> None:
        with sorting_into(self.copies) as copy:
            for number, (picture, row) in enumerate(rows.items()):
                if number % PICTURES_BETWEEN_NEWS == 0:
                    begin(f"Copying pictures: {number:,} of {len(rows):,}")
                if not row.error:
                    copy(picture.path, row.label)


def foreign_classifier(out: Path) -> UserError:
    return refusal(out, "holds a classifier that another command made or changed")


def _labels_left_out(labels: LabelState, learnt: Mapping[str, str]) -> list[str]:
    left_out = [label.name for content, label in labels.given.items() if label.name and content not in learnt]
    if not left_out:
        return []
    return [
        f"It does not learn from {counted(len(left_out), 'labelled picture')} that left the folder or cannot "
        f"be read, of {some_of(sorted(set(left_out)), 5)}. Those labels are kept."
    ]


def _examples_lost(old: Mapping[str, str], new: Mapping[str, str]) -> list[str]:
    """A class that was renamed or merged keeps its examples, so it is not lost."""
    lost = old.keys() - new.keys()
    if not lost:
        return []
    losses = [
        f"It replaces the saved classifier, and loses {len(lost):,} of that one's {len(old):,} examples."
    ]
    kept_classes = {old[content] for content in old.keys() & new.keys()} | set(new.values())
    lost_classes = sorted(set(old.values()) - kept_classes)
    if lost_classes:
        losses.append(f"These classes are lost: {some_of(lost_classes)}.")
    return losses


def _final_guesses(
    classifier: Classifier, page_encoder: Encoder, pictures: list[HeapPicture], begin: Callable[[str], None]
) -> Guesses:
    """The page's features serve, unless the classifier has taken more tiles than the page reads."""
    blocks = page_encoder.layout.blocks
    is_kept = np.repeat(
        [block in classifier.encoder.layout.blocks for block in blocks], [block.size for block in blocks]
    )
    guesses: dict[HeapPicture, Guess] = {}
    for start in range(0, len(pictures), PICTURES_BETWEEN_NEWS):
        begin(f"The classifier is saved. Guessing with it, for the table: {start:,} of {len(pictures):,}")
        batch = pictures[start : start + PICTURES_BETWEEN_NEWS]
        if classifier.encoder.framing == page_encoder.framing:  # it may have left out a backbone
            features = np.array([picture.features for picture in batch])[:, is_kept]
        else:
            features = classifier.embed([picture.path for picture in batch])
        guesses.update(zip(batch, guesses_for(classifier, list(features)), strict=True))
    return guesses


def _rows(heap: Heap, labels: LabelState, guesses: Guesses) -> dict[HeapPicture, Row]:
    """As in `predict`, "unknown" is none of the classes."""
    classes = sorted(labels.classes)
    shown = dict(zip(classes, shown_labels(classes), strict=True))
    rows = {}
    for picture in heap.pictures.values():
        path = os.path.abspath(picture.path)
        label = labels.given.get(picture.content)
        guessed = guesses.get(picture)
        if label:
            rows[picture] = Row(path, shown.get(label.name, UNKNOWN), "given", error=picture.fault)
        elif guessed:
            name = shown[guessed.label] if guessed.known else UNKNOWN
            rows[picture] = Row(path, name, "guessed", round(guessed.confidence, 4), guess=name)
        else:
            rows[picture] = Row(path, "", "", error=picture.fault)
    return rows
