"""`predict`'s CSV, and telling one that is as it was written from one that somebody has corrected.

A corrected label leaves no mark of its own, so there are three witnesses:

- a receipt in the cache, for every table written here, with a digest of its cells;
- for a table without one, each row, whose other cells repeat parts of its answer;
- and last the classifier, if it gives a row's answer under another label, or has learnt from the correction.
"""

import csv
import hashlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path, PurePath

from fewshot_tf.classifier.familiarity import UNKNOWN
from fewshot_tf.classifier.prediction import RUNNERS_UP, Prediction
from fewshot_tf.reports.spreadsheet import as_text, csv_rows, has_header
from pipelines.storage import cache_folder

DIGITS, RECEIPT_FORMAT = 4, 1
RIVALS = [f"runner_up_{n}" for n in range(1, RUNNERS_UP + 1)]
PROBABILITIES = ["confidence", *(f"{rival}_probability" for rival in RIVALS)]
COLUMNS = [
    *("path", "label", "confidence", "known", "familiarity"),
    *(rival + part for rival in RIVALS for part in ("", "_probability")),
    *("nearest_example", "nearest_label", "error"),
]
# Probabilities that differ by less are the same one, rounded or computed on another machine.
TOLERANCE = 0.001
Row = dict[str, str]


@contextmanager
def prediction_table(path: Path) -> Iterator[Callable[[Prediction], None]]:
    """Yield a function that writes one prediction. The file appears when the block ends."""
    receipt = _Receipt()
    with csv_rows(path, COLUMNS) as write_row:

        def write(prediction: Prediction) -> None:
            cells = _cells(prediction)
            write_row(cells)
            receipt.add(_as_row(cells))

        yield write
    with suppress(OSError):  # the other witnesses remain
        receipt.file.parent.mkdir(parents=True, exist_ok=True)
        receipt.file.touch()


class EarlierTable:
    """The file that a new table is about to replace."""

    def __init__(self) -> None:
        self._unproven: dict[str, Row] = {}

    def is_as_written(self, path: Path) -> bool:
        """Whether it is a table of predictions in which nothing shows a change."""
        if not has_header(path, COLUMNS):
            return False
        receipt = _Receipt()
        try:
            for row in _rows(path):
                receipt.add(row)
            if receipt.file.parent.exists():
                return receipt.file.exists()
            rows = list(_rows(path))
            self._unproven = {row["path"]: row for row in rows}
            classes = {row[column] for row in rows for column in ("label", *RIVALS, "nearest_label")}
            return all(_is_consistent(row, len(classes - {"", UNKNOWN})) for row in rows)
        except (ValueError, csv.Error):
            return False

    def has_relabelled(self, prediction: Prediction) -> bool:
        """Whether this answer shows that the table's label for the same picture is a person's."""
        old = self._unproven.get(as_text(prediction.path))
        if not old or old["known"] != "true" or prediction.error:
            return False
        new = _as_row(_cells(prediction))
        is_example = PurePath(str(prediction.nearest_example)).name == PurePath(prediction.path).name
        if is_example and new["nearest_label"] == old["label"] and not _lists_nearest_class(old):
            return True
        return (
            new["label"] not in (old["label"], UNKNOWN)
            and all(old[name] == new[name] for name in (*RIVALS, "nearest_example", "nearest_label"))
            and abs(float(old["confidence"]) - float(new["confidence"])) <= TOLERANCE
        )


class _Receipt:
    """A file named by a table's cells, in a folder named by those that correcting leaves alone.

    Sorting the rows changes neither name, nor does a spreadsheet's way of spelling numbers and `true`.
    """

    def __init__(self) -> None:
        self._numbers = self._cells = 0

    def add(self, row: Row) -> None:
        numbers = {name: float(row[name] or "nan") for name in ("familiarity", *PROBABILITIES)}
        self._numbers += _digest((row["path"], row["nearest_example"], numbers))
        self._cells += _digest(row | numbers | {"known": row["known"].lower()})

    @property
    def file(self) -> Path:
        return cache_folder("receipts") / f"{RECEIPT_FORMAT}-{self._numbers:x}" / f"{self._cells:x}"


def _is_consistent(row: Row, classes: int) -> bool:
    """Whether `predict` could have written the row, in a table that names so many classes."""
    label, rivals = row["label"], [row[name] for name in RIVALS if row[name]]
    if row["known"] == "false":
        return label == ("" if row["error"] else UNKNOWN)
    # A spreadsheet writes TRUE. Without a receipt, nothing can show that it changed no label.
    if row["known"] != "true" or label in ("", UNKNOWN, *rivals):
        return False
    if len(rivals) < RUNNERS_UP and classes > 1 + len(rivals):
        return False
    left_for_others = 1 - sum(float(row[name] or 0) for name in PROBABILITIES)
    return _lists_nearest_class(row) or left_for_others > TOLERANCE


def _lists_nearest_class(row: Row) -> bool:
    """Nearly every row as written does; one whose label was replaced seldom does."""
    return any(row[name] == row["nearest_label"] for name in ("label", *RIVALS))


def _cells(one: Prediction) -> list[object]:
    rivals: list[object] = [cell for pair in one.runners_up for cell in pair]
    rivals += [None] * (2 * RUNNERS_UP - len(rivals))
    answer = [one.path, one.label, one.confidence, str(one.known).lower(), one.familiarity]
    cells = [*answer, *rivals, one.nearest_example, one.nearest_label, one.error]
    return [round(cell, DIGITS) if isinstance(cell, float) else cell for cell in cells]


def _as_row(cells: list[object]) -> Row:
    """The cells as they will be read back."""
    texts = (as_text(cell) if isinstance(cell, str) else "" if cell is None else str(cell) for cell in cells)
    return dict(
        zip(COLUMNS, (text.encode(errors="backslashreplace").decode() for text in texts), strict=True)
    )


def _rows(path: Path) -> Iterator[Row]:
    with path.open(encoding="utf-8-sig", newline="") as file:
        lines = csv.reader(file)
        next(lines)
        yield from (dict(zip(COLUMNS, cells, strict=True)) for cells in lines if cells)


def _digest(content: object) -> int:
    return int.from_bytes(hashlib.sha256(repr(content).encode()).digest()[:12])
