"""`predict`'s CSV."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from fewshot_tf.classifier import RUNNERS_UP, Prediction
from fewshot_tf.reports.spreadsheet import csv_rows

PREDICTION_TABLE = "table of predictions"
DIGITS = 4
COLUMNS = ["path", "label", "confidence", "known", "familiarity"]
for rank in range(1, RUNNERS_UP + 1):
    COLUMNS += [f"runner_up_{rank}", f"runner_up_{rank}_probability"]
COLUMNS += ["nearest_example", "nearest_label", "error"]


@contextmanager
def prediction_table(path: Path, extra_fields: Sequence[str] = ()) -> Iterator[Callable[[Prediction], None]]:
    """Yield a function that writes one prediction. The file appears when the block ends.

    `extra_fields` of a `Prediction` become further columns.
    """
    with csv_rows(path, PREDICTION_TABLE, [*COLUMNS, *extra_fields]) as write_row:
        yield lambda prediction: write_row(_cells(prediction, extra_fields))


def _cells(prediction: Prediction, extra_fields: Sequence[str]) -> list[object]:
    cells: list[object] = [prediction.path, prediction.label, prediction.confidence, prediction.known]
    cells.append(prediction.familiarity)
    for label, probability in prediction.runners_up:
        cells += [label, probability]
    cells += [None, None] * (RUNNERS_UP - len(prediction.runners_up))
    cells += [prediction.nearest_example, prediction.nearest_label, prediction.error]
    cells += [getattr(prediction, field) for field in extra_fields]
    return [_spelt(cell) for cell in cells]


def _spelt(cell: object) -> object:
    if isinstance(cell, bool):
        return str(cell).lower()
    return round(cell, DIGITS) if isinstance(cell, float) else cell
