"""CSV files in which users' text stays text when a spreadsheet opens them."""

import csv
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from pipelines.outputs import output_file

FORMULA_STARTS = ("=", "+", "-", "@")


def as_text(cell: str) -> str:
    """The cell, behind an apostrophe if a spreadsheet would run it as a formula."""
    return f"'{cell}" if cell.lstrip().startswith(FORMULA_STARTS) or cell.startswith(("\t", "\r")) else cell


@contextmanager
def csv_rows(path: Path, kind: str, header: Sequence[str]) -> Iterator[Callable[[Sequence[object]], None]]:
    """Yield a function that writes one row. The file appears when the block ends."""
    with output_file(path, kind) as file:
        writer = csv.writer(file)

        def write(row: Sequence[object]) -> None:
            writer.writerow([as_text(cell) if isinstance(cell, str) else cell for cell in row])

        write(header)
        yield write
