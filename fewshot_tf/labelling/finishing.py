"""What labelling ends with: the classifier, a table of all the pictures, and perhaps sorted copies."""

import itertools
import os
import threading
import zlib
from collections import Counter
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

from fewshot_tf.classifier.examples import MOST_EXAMPLES, Labelled, read_examples
from fewshot_tf.classifier.familiarity import UNKNOWN
from fewshot_tf.classifier.folder import save_fitted
from fewshot_tf.classifier.prediction import shown_labels
from fewshot_tf.classifier.settings import AUTO
from fewshot_tf.classifier.splits import report_on_splits
from fewshot_tf.labelling.guesses import Guesses, guess
from fewshot_tf.labelling.heap import Heap, HeapPicture
from fewshot_tf.labelling.journal import Journal
from fewshot_tf.labelling.live_fit import examples_among
from fewshot_tf.reports.classifier.sorted_copies import check_sorting_folder, sorting_into
from fewshot_tf.reports.spreadsheet import csv_rows
from pipelines.errors import UserError
from pipelines.progress import log
from pipelines.walk import portable

if TYPE_CHECKING:
    from fewshot_tf.classifier.encoder import Encoder
    from fewshot_tf.classifier.fitted import Fitted


class Row(NamedTuple):
    """Of the table."""

    path: str
    label: str
    origin: str
    """Either "given" or "guessed"; empty for a picture that cannot be read and has no label."""
    confidence: float | None = None
    error: str | None = None


class Finishing:
    def __init__(self, out: Path, copies: Path, with_copies: bool) -> None:
        self.out, self.copies, self.with_copies = out, copies, with_copies
        self.is_requested = False
        self.stage: str | None = None
        self.error: str | None = None
        self.result: dict[str, Any] | None = None

    def request(self, with_copies: bool) -> None:
        if self.is_requested:
            raise UserError("It is being saved already.")
        self.with_copies, self.error, self.stage = with_copies, None, "Waiting for the last pictures"
        self.is_requested = True

    def run(
        self,
        heap: Heap,
        encoder: "Encoder",
        journal: Journal,
        writing: threading.Lock,
        announce: Callable[[], None],
    ) -> None:
        """A failure that the user can mend becomes `error`, so that the page can try again."""

        def begin(stage: str | None) -> None:
            self.stage, self.is_requested = stage, stage is not None
            announce()

        with writing:
            given, steps = journal.labels.given, journal.labels.steps
        try:
            if self.with_copies:
                check_sorting_folder(self.copies, [heap.folder])
            begin("Fitting the classifier")
            save_fitted(fitted := _fit(heap, encoder, given), self.out)
            begin("Writing the table")
            rows = _rows(heap, given, guess(fitted, heap.embedded))
            table = _write_table(self.out, [*rows.values()], journal.table_checksums)
            with writing:
                journal.note_table(zlib.crc32(table.read_bytes()))
            if self.with_copies:
                self._copy(rows, begin)
            origins = Counter(row.origin for row in rows.values())
            self.result = {
                **{name: fitted.report[name] for name in ("classes", "accuracy", "interval", "warnings")},
                **{"steps": steps, "given": origins["given"], "guessed": origins["guessed"]},
                **{"table": portable(str(table)), "copies": self.with_copies},
            }
            log.info("Saved the classifier in %s, and every picture's label in %s.", self.out, table)
        except (UserError, OSError) as error:
            self.error = str(error)
        begin(None)

    def _copy(self, rows: Mapping[HeapPicture, Row], begin: Callable[[str], None]) -> None:
        with sorting_into(self.copies) as copy:
            for number, (picture, row) in enumerate(rows.items()):
                if number % 50 == 0:
                    begin(f"Copying pictures: {number:,} of {len(rows):,}")
                if not row.error:
                    copy(picture.path, row.label)


def _fit(heap: Heap, encoder: "Encoder", given: Mapping[str, str]) -> "Fitted":
    """As `fit` would, so the classifier keeps its examples' paths and thumbnails."""
    from fewshot_tf.classifier.fitted import Fitted

    examples = examples_among(heap.embedded, given, MOST_EXAMPLES)
    listed = [Labelled(label, picture.named) for picture, label in examples.items()]
    read = read_examples(listed, encoder.framing, skip_unreadable=True)
    features, embedded = encoder.embed_examples(read)
    fitted = Fitted.learn(encoder, [example for example, _ in read], features, AUTO, embedded)
    fitted.report.update(report_on_splits(fitted, []))
    return fitted


def _rows(heap: Heap, given: Mapping[str, str], guesses: Guesses) -> dict[HeapPicture, Row]:
    """As in `predict`, "unknown" is none of the classes."""
    classes = sorted(set(filter(None, given.values())))
    shown, rows = dict(zip(classes, shown_labels(classes), strict=True)), {}
    for picture in heap.pictures.values():
        path = os.path.abspath(picture.path)
        if picture.name in given:
            rows[picture] = Row(path, shown.get(given[picture.name], UNKNOWN), "given", error=picture.fault)
        elif own := guesses.get(picture):
            rows[picture] = Row(
                path, shown[own.label] if own.known else UNKNOWN, "guessed", round(own.confidence, 4)
            )
        else:
            rows[picture] = Row(path, "", "", error=picture.fault)
    return rows


def _write_table(folder: Path, rows: list[Row], own_checksums: set[int]) -> Path:
    """A table that somebody has changed is kept, and the new one gets a number."""
    files = (folder / f"labels{f'-{number}' * (number > 1)}.csv" for number in itertools.count(1))
    file = next(file for file in files if not file.exists() or zlib.crc32(file.read_bytes()) in own_checksums)
    with csv_rows(file, "table of labels", Row._fields) as write:
        for row in rows:
            write(row)
    return file
