"""A CSV of path and label, with an optional split column, as spreadsheets and pandas save it."""

import csv
import io
import itertools
import os
import posixpath
import re
import unicodedata
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from pipelines.errors import UserError, some_of
from pipelines.progress import log
from pipelines.sources.listing import SPLIT_WORDS, ListedFile
from pipelines.walk import has_picture_ending, portable

DELIMITERS = ",;\t|"
HEAD_ROWS = 100
# Headings are compared in lower case, without spaces and punctuation.
PATH_HEADING = re.compile(r"((image|img|picture|photo)(file)?|file)(path|name)?s?|paths?")
LABEL_HEADING = re.compile(r"(class)?label(name)?s?|class(es|name)?|category(name)?|species|breed|target")
INDEX_HEADING = re.compile(r"|unnamed\d+|index|id|no|nr|row")


class Row(NamedTuple):
    line: int
    cells: list[str]

    def cell(self, column: int) -> str:
        return self.cells[column] if column < len(self.cells) else ""


class Columns(NamedTuple):
    path: int
    label: int
    split: int | None


def list_table(table: Path, pictures: Path | None = None) -> list[ListedFile]:
    """The table's files, sorted by name. Paths are relative to `pictures`, or else to the table."""
    folder = str(pictures or table.parent)
    header, rows = _header_and_body(_read_rows(table))
    if not rows:
        raise UserError(f"{table} lists no pictures. It needs a row of path and label for each one.")
    columns = _find_columns(table, header, rows)
    _check_widths(table, header, rows, columns)
    files: dict[str, tuple[ListedFile, int]] = {}
    for row in rows:
        file = _listed_file(table, row, columns, folder)
        first, line = files.setdefault(file.name, (file, row.line))
        if first.label != file.label:
            raise UserError(
                f"{table} labels {file.name} '{first.label}' on line {line} and '{file.label}' on line "
                f"{row.line}. A picture has one class: remove one of the rows."
            )
    listed = [files[name][0] for name in sorted(files)]
    if not any(os.path.isfile(file.path) for file in listed):
        raise UserError(
            f"None of the {len(listed):,} files in {table} exists; the first would be {listed[0].path}. "
            f"Write each path in full, with its ending, or relative to {folder}."
        )
    return listed


def _read_rows(table: Path) -> list[Row]:
    try:
        text = table.read_text(encoding="utf-8-sig")
    except UnicodeDecodeError as error:
        raise UserError(f"{table} is not UTF-8 text. Save it as 'CSV UTF-8'.") from error
    except OSError as error:
        raise UserError(f"{table} cannot be read ({error.strerror}). Check its path.") from error
    if "\0" in text:
        raise UserError(f"{table} is not UTF-8 text. Save it as 'CSV UTF-8'.")
    head = text.split("\n", HEAD_ROWS)[:HEAD_ROWS]
    delimiter = max(DELIMITERS, key=lambda delimiter: _fit(head, delimiter))
    reader = csv.reader(io.StringIO(text), delimiter=delimiter, skipinitialspace=True, strict=True)
    rows, line = [], 1
    try:
        for cells in reader:
            row = Row(line, [cell.strip().strip("\ufeff\u200b") for cell in cells])
            is_comment = bool(cells) and row.cells[0].startswith("#") and not any(row.cells[1:])
            if any(row.cells) and not (is_comment and not has_picture_ending(row.cells[0])):
                rows.append(row)
            line = reader.line_num + 1
    except csv.Error as error:
        raise UserError(f"{table}, line {line}: {error}. Check the quotation marks there.") from error
    return rows


def _fit(lines: Sequence[str], delimiter: str) -> int:
    """How many lines this delimiter cuts into a picture's path, or a known heading, and something more."""
    rows = (next(csv.reader([line[:10_000]], delimiter=delimiter, skipinitialspace=True)) for line in lines)
    return sum(len(cells) > 1 and (_names_picture(cells) or _known_headings(cells) > 0) for cells in rows)


def _header_and_body(rows: list[Row]) -> tuple[list[str], list[Row]]:
    """Titles may stand above the header, and the header may be missing."""
    above = list(itertools.takewhile(lambda row: not _names_picture(row.cells), rows[:HEAD_ROWS]))
    candidates = [row for row in above if sum(map(bool, row.cells)) > 1]
    if not candidates:
        return [], rows[len(above) :] or rows[1:]
    header = max(reversed(candidates), key=lambda row: _known_headings(row.cells))
    return header.cells, [row for row in rows if row.line > header.line and row.cells != header.cells]


def _find_columns(table: Path, header: list[str], rows: list[Row]) -> Columns:
    width = len(header) or max(len(row.cells) for row in rows)
    headings = [_plain(heading) for heading in header] or [""] * width
    values = [[row.cell(column) for row in rows] for column in range(width)]

    def only(role: str, *choices: list[int]) -> int:
        """The one column in the first choice that has any."""
        found = next((choice for choice in choices if choice), [])
        if len(found) == 1:
            return found[0]
        seen = some_of([f"'{cell}'" for cell in header or rows[0].cells if cell])
        raise UserError(
            f"{table} has {'several columns that could hold' if found else 'no column for'} the {role} "
            f"(found {seen}). Head one column 'path' and one 'label', and separate them with commas."
        )

    def mostly(column: int, matches: int) -> bool:
        return 2 * matches > sum(map(bool, values[column]))

    every = range(width)
    with_pictures = [c for c in every if mostly(c, sum(map(has_picture_ending, values[c])))]
    path = only(
        "path",
        [c for c in with_pictures if "path" in headings[c]],
        with_pictures,
        [c for c in every if PATH_HEADING.fullmatch(headings[c])],
    )
    rest = [c for c in every if c != path]
    named = [c for c in rest if LABEL_HEADING.fullmatch(headings[c])]
    splits = [c for c in rest if headings[c] == "split" and any(values[c])] or [
        c for c in rest if c not in named and mostly(c, sum(v.lower() in SPLIT_WORDS for v in values[c]))
    ]
    filled = [c for c in rest if c not in splits and c not in with_pictures and any(values[c])]
    unnumbered = [c for c in filled if not _is_index(headings[c], values[c])]
    label = only("label", [c for c in named if headings[c] in ("label", "labels")], named, unnumbered)
    if header and label not in named:
        log.info("Taking the labels from the column '%s' of %s.", header[label], table)
    return Columns(path, label, only("split", splits) if splits else None)


def _is_index(heading: str, values: list[str]) -> bool:
    is_numbering = all(map(str.isdecimal, values)) and len(set(values)) == len(values)
    return is_numbering and bool(INDEX_HEADING.fullmatch(heading))


def _check_widths(table: Path, header: list[str], rows: list[Row], columns: Columns) -> None:
    """A row longer than the header has a separator inside a cell, which would cut its label short."""
    width = max((column + 1 for column, heading in enumerate(header) if heading), default=0)
    if not header:
        return
    longer = [row for row in rows if any(row.cells[width:])]
    has_open_last_column = len(longer) == len(rows) and width - 1 not in columns
    if longer and not has_open_last_column:
        raise UserError(
            f"{table}, line {longer[0].line} has more cells than the header. "
            "Put quotation marks around a path or label that contains the separator, or head every column."
        )


def _listed_file(table: Path, row: Row, columns: Columns, folder: str) -> ListedFile:
    def mistake(problem: str) -> UserError:
        return UserError(f"{table}, line {row.line} {problem}, or remove the row.")

    written, label = row.cell(columns.path), row.cell(columns.label)
    if not written:
        raise mistake("has no path. Fill it in")
    name = posixpath.normpath(written.replace("\\", "/"))
    if name.startswith(("/", "~/")):
        name = os.path.relpath(os.path.expanduser(name), folder)
    path = _as_stored(folder, name)
    if not has_picture_ending(name) and not os.path.isfile(path):
        raise mistake(f"has '{written}' for a path, which is no picture file. Correct it")
    if not label:
        raise mistake(f"has no label for {written}. Fill it in")
    split = None
    if columns.split is not None and not (split := SPLIT_WORDS.get(row.cell(columns.split).lower())):
        raise mistake(f"has the split '{row.cell(columns.split)}'. Write train, val or test")
    return ListedFile(portable(" ".join(label.split())), portable(name), path, split)


def _as_stored(folder: str, name: str) -> str:
    """An accent is typed as one character, and may be stored as two."""
    if not name.isascii():
        for spelling in (name, unicodedata.normalize("NFC", name), unicodedata.normalize("NFD", name)):
            if os.path.exists(f"{folder}/{spelling}"):
                return f"{folder}/{spelling}"
    return f"{folder}/{name}"


def _names_picture(cells: Sequence[str]) -> bool:
    return any(has_picture_ending(cell.strip()) for cell in cells)


def _known_headings(cells: Sequence[str]) -> int:
    return sum(bool(PATH_HEADING.fullmatch(h) or LABEL_HEADING.fullmatch(h)) for h in map(_plain, cells))


def _plain(heading: str) -> str:
    return re.sub(r"[\W_]", "", heading.lower())
