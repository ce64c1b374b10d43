"""`labels.csv`, which has every picture's label or guess."""

import itertools
from collections.abc import Iterable
from pathlib import Path
from typing import NamedTuple

from fewshot_tf.reports.spreadsheet import csv_rows
from pipelines.outputs import may_replace

TABLE_KIND = "table of labels"


class Row(NamedTuple):
    path: str
    label: str
    origin: str
    """Either "given" or "guessed"; empty for a picture that cannot be read and has no label."""
    confidence: float | None = None
    error: str | None = None
    guess: str | None = None
    """A guessed `label` again, so that `fit` can tell where a person has corrected it."""


def write_table(folder: Path, rows: Iterable[Row]) -> Path:
    """A table that somebody has changed is kept, and the new one gets a number."""
    numbered = (f"labels-{number}.csv" for number in itertools.count(2))
    files = (folder / name for name in itertools.chain(["labels.csv"], numbered))
    table = next(file for file in files if may_replace(file, TABLE_KIND))
    with csv_rows(table, TABLE_KIND, Row._fields) as write:
        for row in rows:
            write(row)
    return table
