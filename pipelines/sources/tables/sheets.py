"""From a CSV file or a workbook to rows of text."""

import csv
import io
import re
import warnings
import zipfile
from collections.abc import Callable, Sequence
from contextlib import closing
from pathlib import Path
from typing import Any, NamedTuple

from pipelines.errors import UserError, some_of
from pipelines.sources.listing import NoLabels
from pipelines.sources.split_names import split_named
from pipelines.sources.tables.cells import HEAD_ROWS, known_headings, names_picture
from pipelines.walk import has_picture_ending

DELIMITED_ENDINGS = (".csv", ".tsv", ".tab", ".txt")
WORKBOOK_ENDINGS = (".xlsx", ".xlsm")
JSON_ENDINGS = (".json", ".jsonl")
TABLE_ENDINGS = DELIMITED_ENDINGS + WORKBOOK_ENDINGS + JSON_ENDINGS
DELIMITERS = ",;\t|"
MOST_WORKBOOK_BYTES = 200 * 10**6
MOST_ROWS = 2**20
MOST_COLUMNS = 4096
NUMBER_FORMAT = re.compile(r"[#,]*(?P<whole>0+)(\.(?P<decimals>0*)#*)?(?P<percent>%?)(_.)*(;.*)?")


class NotText(UserError):
    """The file is not UTF-8. It may hold the labels, so it is never passed over."""


class Row(NamedTuple):
    number: int
    cells: tuple[str, ...]

    def cell(self, column: int) -> str:
        return self.cells[column] if column < len(self.cells) else ""


class Sheet(NamedTuple):
    title: str
    """How messages name it."""
    rows: list[Row]
    row_word: str = "line"
    split: str | None = None
    answer_headings: Sequence[str] | None = None
    """The columns that hold a labelling tool's annotations, if the file says which they are."""

    def place(self, row: Row) -> str:
        return f"{self.title}, {self.row_word} {row.number}"

    def mistake(self, row: Row, problem: str) -> UserError:
        return UserError(f"{self.place(row)} {problem}, or remove the row.")


def tidy_row(number: int, cells: Sequence[str]) -> Row:
    return Row(number, tuple(cell.strip().strip("\ufeff\u200b") for cell in cells))


def read_text(file: Path) -> str:
    encoding = "'CSV UTF-8'" if file.suffix.lower() in (".csv", ".tsv", ".tab") else "UTF-8"
    not_text = NotText(f"{file} is not UTF-8 text. Save it as {encoding}, or remove it if it has no labels.")
    try:
        text = file.read_text(encoding="utf-8-sig")
    except UnicodeDecodeError as error:
        raise not_text from error
    except OSError as error:
        raise UserError(f"{file} cannot be read ({error.strerror}). Check its path.") from error
    if "\0" in text:
        raise not_text
    return text


def read_delimited(table: Path) -> Sheet:
    """A CSV file with commas, semicolons, tabs or bars. Empty rows and comments are left out."""
    text = read_text(table)
    head = text.split("\n", HEAD_ROWS)[:HEAD_ROWS]
    delimiter = max(DELIMITERS, key=lambda delimiter: _lines_cut_by(delimiter, head))
    reader = csv.reader(io.StringIO(text), delimiter=delimiter, skipinitialspace=True, strict=True)
    rows, line = [], 1
    try:
        for cells in reader:
            row = tidy_row(line, cells)
            if any(row.cells) and not _is_comment(row):
                rows.append(row)
            line = reader.line_num + 1
    except csv.Error as error:
        raise UserError(f"{table}, line {line}: {error}. Check the quotation marks there.") from error
    return Sheet(str(table), rows)


def read_workbook(table: Path) -> list[Sheet]:
    """The one visible sheet that lists pictures, or those that are named as splits."""
    filled = {name: rows for name, rows in _visible_sheets(table).items() if rows}
    sheets = _sheets_with(names_picture, filled) or _sheets_with(known_headings, filled) or filled
    if len(sheets) <= 1:
        return [Sheet(str(table), next(iter(sheets.values()), []), "row")]
    if not all(map(split_named, sheets)):
        raise NoLabels(
            f"{table} has several sheets that could hold the labels ({some_of(list(sheets))}). "
            "Keep one, hide the others, or call them train, val and test."
        )
    return [Sheet(f"{table}, sheet {name}", rows, "row", split_named(name)) for name, rows in sheets.items()]


def _lines_cut_by(delimiter: str, lines: Sequence[str]) -> tuple[int, int]:
    """How many lines this delimiter cuts beside a picture's path or a known heading, and how many at all."""
    rows = (next(csv.reader([line[:10_000]], delimiter=delimiter, skipinitialspace=True)) for line in lines)
    cut = [cells for cells in rows if len(cells) > 1]
    return sum(names_picture(cells) or known_headings(cells) > 0 for cells in cut), len(cut)


def _is_comment(row: Row) -> bool:
    first, *rest = row.cells
    return first.startswith("#") and not any(rest) and not has_picture_ending(first)


def _sheets_with(test: Callable[[Sequence[str]], int], sheets: dict[str, list[Row]]) -> dict[str, list[Row]]:
    return {name: rows for name, rows in sheets.items() if any(test(row.cells) for row in rows[:HEAD_ROWS])}


def _visible_sheets(table: Path) -> dict[str, list[Row]]:
    import openpyxl  # slow to import

    try:
        with zipfile.ZipFile(table) as packed:
            if sum(member.file_size for member in packed.infolist()) > MOST_WORKBOOK_BYTES:
                raise UserError(
                    f"{table} unpacks to over {MOST_WORKBOOK_BYTES // 10**6} MB, which is the limit. "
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
        row = tidy_row(number, [_shown_text(cell) for cell in cells[:MOST_COLUMNS]])
        if any(row.cells):
            rows.append(row)
    return rows


def _shown_text(cell: Any) -> str:
    if cell.value is None:
        return ""
    if isinstance(cell.value, bool):
        return str(cell.value).upper()
    if isinstance(cell.value, int | float):
        return _shown_number(cell.value, cell.number_format)
    return str(cell.value)


def _shown_number(number: float, number_format: str) -> str:
    """With the zeros that its format adds, as in `007` and `1.10`. It is never rounded."""
    form = NUMBER_FORMAT.fullmatch(number_format)
    if form and form["percent"]:
        number *= 100
    text = str(int(number)) if float(number).is_integer() else f"{number:.15g}"
    if not form or "e" in text:
        return text
    whole, _, decimals = text.partition(".")
    decimals = decimals.ljust(len(form["decimals"] or ""), "0")
    return whole.zfill(len(form["whole"])) + (f".{decimals}" if decimals else "") + form["percent"]
