"""Finding a table's header, and what its headings mean."""

import itertools
import re
from collections.abc import Sequence

from pipelines.sources.tables.rows import Row
from pipelines.walk import has_picture_ending

HEAD_ROWS = 100
# Headings are compared in lower case, without spaces and punctuation.
PATH_HEADING = re.compile(r"((image|img|picture|photo)(file)?|file)(path|name)?s?|paths?")
ID_HEADING = re.compile(r"(image|img|picture|photo|file)?(id|idcode|name)")
LABEL_HEADING = re.compile(r"(class)?label(name)?s?|class(es|name)?|category(name)?|species|breed|target")
FILE_NAME = re.compile(r".*[/\\]\S.*\..*|\S+\.[a-z]\w{1,3}", re.IGNORECASE)


def header_and_body(rows: list[Row]) -> tuple[Sequence[str], list[Row]]:
    """Titles may stand above the header, and the header may be missing."""
    above = list(itertools.takewhile(lambda row: not names_picture(row.cells), rows[:HEAD_ROWS]))
    candidates = [row for row in above if sum(map(bool, row.cells)) > 1]
    if not candidates:
        return [], rows[len(above) :] or rows[1:]
    if len(above) < len(rows[:HEAD_ROWS]):
        candidates.reverse()  # the nearest to the pictures; among bare ids, the first
    header = max(candidates, key=lambda row: known_headings(row.cells))
    if not known_headings(header.cells):
        first = next((row for row in above if row in candidates and _is_data(row, rows)), None)
        if first and first.number <= header.number:
            earlier = [row for row in candidates if row.number < first.number]
            if not earlier:
                return [], rows[rows.index(first) :]
            header = max(earlier, key=lambda row: row.number)
    return header.cells, [row for row in rows if row.number > header.number and row.cells != header.cells]


def names_picture(cells: Sequence[str]) -> bool:
    return any(has_picture_ending(cell.strip()) for cell in cells)


def known_headings(cells: Sequence[str]) -> int:
    kinds = (PATH_HEADING, ID_HEADING, LABEL_HEADING)
    return sum(any(kind.fullmatch(heading) for kind in kinds) for heading in map(plain_heading, cells))


def plain_heading(heading: str) -> str:
    return re.sub(r"[\W_]", "", heading.lower())


def _is_data(row: Row, rows: list[Row]) -> bool:
    """A row with an id or a mistyped file is no header: it looks like the rows below it."""
    filled = {column: cell for column, cell in enumerate(row.cells) if cell}
    if list(filled.values()) == [str(number) for number in range(len(filled))]:
        return False  # pandas's headings for columns that have none
    below = [other for other in rows if other.number > row.number and other.cells != row.cells]
    for column, cell in filled.items():
        values = {other.cell(column) for other in below}
        if (FILE_NAME.fullmatch(cell) and names_picture(list(values))) or (
            cell.isdecimal() and len(values) > 2 and all(map(str.isdecimal, values))
        ):
            return True
        if cell in values and (len(filled) == 2 or not cell.isdecimal()):
            return True
    return False
