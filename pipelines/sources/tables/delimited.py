"""CSV files, with commas, semicolons, tabs or bars."""

import csv
import io
from collections.abc import Sequence
from pathlib import Path

from pipelines.errors import UserError
from pipelines.sources.tables.header import HEAD_ROWS, known_headings, names_picture
from pipelines.sources.tables.rows import NoLabels, Sheet, tidy_row
from pipelines.walk import has_picture_ending

DELIMITERS = ",;\t|"


def read_delimited(table: Path) -> list[Sheet]:
    text = read_text(table)
    head = text.split("\n", HEAD_ROWS)[:HEAD_ROWS]
    delimiter = max(DELIMITERS, key=lambda delimiter: _fit(head, delimiter))
    reader = csv.reader(io.StringIO(text), delimiter=delimiter, skipinitialspace=True, strict=True)
    rows, line = [], 1
    try:
        for cells in reader:
            row = tidy_row(line, cells)
            is_comment = bool(cells) and row.cells[0].startswith("#") and not any(row.cells[1:])
            if any(row.cells) and not (is_comment and not has_picture_ending(row.cells[0])):
                rows.append(row)
            line = reader.line_num + 1
    except csv.Error as error:
        raise UserError(f"{table}, line {line}: {error}. Check the quotation marks there.") from error
    return [Sheet(str(table), rows)]


def read_text(table: Path) -> str:
    not_text = NoLabels(f"{table} is not UTF-8 text. Save it as 'CSV UTF-8'.")
    try:
        text = table.read_text(encoding="utf-8-sig")
    except UnicodeDecodeError as error:
        raise not_text from error
    except OSError as error:
        raise UserError(f"{table} cannot be read ({error.strerror}). Check its path.") from error
    if "\0" in text:
        raise not_text
    return text


def _fit(lines: Sequence[str], delimiter: str) -> tuple[int, int]:
    """How many lines this delimiter cuts beside a picture's path or a known heading, and how many at all."""
    rows = (next(csv.reader([line[:10_000]], delimiter=delimiter, skipinitialspace=True)) for line in lines)
    cut = [cells for cells in rows if len(cells) > 1]
    return sum(names_picture(cells) or known_headings(cells) > 0 for cells in cut), len(cut)
