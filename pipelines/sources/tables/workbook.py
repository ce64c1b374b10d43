"""Excel workbooks."""

import warnings
import zipfile
from contextlib import closing
from pathlib import Path
from typing import Any

from pipelines.errors import UserError, some_of
from pipelines.sources.split_names import split_named
from pipelines.sources.tables.header import HEAD_ROWS, known_headings, names_picture
from pipelines.sources.tables.rows import NoLabels, Row, Sheet, tidy_row

MOST_BYTES, MOST_ROWS, MOST_COLUMNS = 200 * 10**6, 2**20, 4096


def read_workbook(table: Path) -> list[Sheet]:
    """The one visible sheet that lists pictures, or those that are named as splits."""
    sheets = {name: rows for name, rows in _visible_sheets(table).items() if rows}
    for is_telling in (names_picture, known_headings):
        telling = [n for n, rows in sheets.items() if any(is_telling(row.cells) for row in rows[:HEAD_ROWS])]
        if telling:
            sheets = {name: sheets[name] for name in telling}
            break
    if len(sheets) <= 1:
        return [Sheet(str(table), next(iter(sheets.values()), []), "row")]
    if not all(map(split_named, sheets)):
        raise NoLabels(
            f"{table} has several sheets that could hold the labels ({some_of(list(sheets))}). "
            "Keep one, hide the others, or call them train, val and test."
        )
    return [Sheet(f"{table}, sheet {name}", rows, "row", split_named(name)) for name, rows in sheets.items()]


def _visible_sheets(table: Path) -> dict[str, list[Row]]:
    import openpyxl  # slow to import

    try:
        with zipfile.ZipFile(table) as packed:
            if sum(member.file_size for member in packed.infolist()) > MOST_BYTES:
                raise UserError(
                    f"{table} unpacks to over {MOST_BYTES // 10**6} MB, which is the limit. "
                    "Save its labels as 'CSV UTF-8'."
                )
        with (
            warnings.catch_warnings(action="ignore"),  # of styles and drop-down lists, which are not needed
            closing(openpyxl.load_workbook(table, read_only=True, data_only=True)) as book,
        ):
            return {sheet.title: _rows(sheet) for sheet in book.worksheets if sheet.sheet_state == "visible"}
    except (UserError, MemoryError):
        raise
    except Exception as error:  # the zip, the XML and openpyxl each have their own kinds
        raise NoLabels(
            f"{table} cannot be read as a workbook ({error}). Save it again as .xlsx without a password, "
            "or as 'CSV UTF-8'."
        ) from error


def _rows(sheet: Any) -> list[Row]:
    sheet.reset_dimensions()  # some programs store wrong ones
    rows = []
    for number, cells in zip(range(1, MOST_ROWS + 1), sheet.iter_rows(), strict=False):
        if any((row := tidy_row(number, [_text(cell) for cell in cells[:MOST_COLUMNS]])).cells):
            rows.append(row)
    return rows


def _text(cell: Any) -> str:
    """As the sheet shows it: a whole number has no point, and keeps the zeros of a format like `000`."""
    if cell.value is None:
        return ""
    if isinstance(cell.value, bool):
        return str(cell.value).upper()
    if isinstance(cell.value, int | float) and float(cell.value).is_integer():
        return str(int(cell.value)).zfill(0 if cell.number_format.strip("0") else len(cell.number_format))
    return str(cell.value)
