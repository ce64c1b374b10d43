"""Finding a table's header, and the columns that hold the path, the labels, the split and the group."""

import itertools
import re
from collections.abc import Callable, Sequence
from typing import NamedTuple

from pipelines.errors import UserError, some_of
from pipelines.progress import log
from pipelines.sources.listing import NoLabels, ReadOptions
from pipelines.sources.masks import MASK_WORD
from pipelines.sources.split_names import plain_split
from pipelines.sources.tables import label_studio
from pipelines.sources.tables.cells import (
    HEAD_ROWS,
    ID_HEADING,
    LABEL_HEADING,
    PATH_HEADING,
    is_marked,
    is_yes_or_no,
    known_headings,
    names_picture,
    plain_heading,
    written_path,
)
from pipelines.sources.tables.sheets import Row, Sheet
from pipelines.walk import has_picture_ending

ROBOFLOW_TABLE = "_classes.csv"
INDEX_HEADING = re.compile(r"|unnamed\d+|index|id|no|nr|row")
WEAK_LABEL_HEADING = re.compile(r"choices?|tags?|diagnosis|dx|(class|label|category)(id|index)")
NUMBERED_LABEL_HEADING = re.compile(r"(label|class|category|tag)\d+")
FILE_NAME = re.compile(r".*[/\\]\S.*\..*|\S+\.[a-z]\w{1,3}", re.IGNORECASE)
# Columns of marks that are a split, with what a mark and its absence mean.
SPLIT_FLAGS = {
    **dict.fromkeys(["istest", "istesting"], ("test", "train")),
    **dict.fromkeys(["istrain", "istraining", "istrainingimage", "istrainingimg"], ("train", "test")),
    **dict.fromkeys(["isval", "isvalid", "isvalidation"], ("val", "train")),
}
# Beside another column that could be the label, marks are one-hot if this share of the rows have one.
ONE_HOT_SHARE = 0.8


class Columns(NamedTuple):
    path: int
    labels: list[int]
    are_marks: bool
    """Whether each column of labels is headed by a class, and marks the pictures of that class."""
    split: int | None
    group: int | None
    unused: list[int]


class Table:
    """A sheet, cut into its header and its body."""

    def __init__(self, sheet: Sheet) -> None:
        self.sheet = sheet
        self.header, self.rows = _header_and_body(sheet.rows)
        if not self.rows:
            raise NoLabels(f"{sheet.title} lists no pictures. It needs a row of path and label for each one.")
        width = len(self.header) or max(len(row.cells) for row in self.rows)
        self.headings = [plain_heading(heading) for heading in self.header] or [""] * width
        self.values = [[row.cell(column) for row in self.rows] for column in range(width)]
        self.is_from_label_studio = not label_studio.TELLING_HEADINGS.isdisjoint(self.headings)
        self.is_our_output = self._is_our_output()

    def cell(self, row: Row, heading: str) -> str | None:
        """The row's cell under this plain heading, or None if there is no such column."""
        return row.cell(self.headings.index(heading)) if heading in self.headings else None

    def headed(self, kind: re.Pattern[str]) -> list[int]:
        return [column for column, heading in enumerate(self.headings) if kind.fullmatch(heading)]

    def quoted(self, columns: Sequence[int]) -> str:
        return some_of([f"'{self.header[column]}'" for column in columns])

    def _is_our_output(self) -> bool:
        """Whether `predict` or `label` wrote it."""
        if not {"path", "label"} <= set(self.headings):
            return False
        if not {"confidence", "known", "runnerup1"}.isdisjoint(self.headings):
            return True
        return any(self.cell(row, "origin") == "guessed" for row in self.rows)


class ColumnFinder:
    def __init__(self, table: Table, options: ReadOptions) -> None:
        self._table, self._options = table, options
        self._headings, self._values = table.headings, table.values
        self._all = range(len(table.headings))
        self._named_labels = table.headed(LABEL_HEADING)
        self._with_pictures = [column for column in self._all if self._mostly(column, _is_picture_path)]

    def find(self, is_picture_id: Callable[[str], bool]) -> Columns:
        path = self._path(is_picture_id)
        rest = [column for column in self._all if column != path]
        if self._table.is_from_label_studio:
            rest = [column for column in rest if self._headings[column] not in label_studio.BOOKKEEPING]
        splits = self._splits(rest)
        split = self._only("split", splits) if splits else None
        rest = [column for column in rest if column != split]
        group = self._group(rest)
        rest = [column for column in rest if column != group]
        marks = [] if self._table.is_from_label_studio else self._marks(rest)
        labels = marks or self._labels(rest)
        is_worth_naming = bool(self._table.header) and not self._table.is_our_output
        unused = [column for column in self._candidates(rest) if column not in labels and is_worth_naming]
        columns = Columns(path, labels, bool(marks), split, group, unused)
        self._check_widths(columns)
        return columns

    def _path(self, is_picture_id: Callable[[str], bool]) -> int:
        photos = [column for column in self._with_pictures if not MASK_WORD.search(self._headings[column])]
        paths = photos or self._with_pictures or self._table.headed(PATH_HEADING)
        if paths:
            exact = [column for column in paths if self._headings[column] == "path"]
            near = [column for column in paths if "path" in self._headings[column]]
            return self._only("path", exact, near, paths)
        distinct = [column for column in self._all if self._is_mostly_distinct(column)]
        unnamed = [column for column in distinct if column not in self._named_labels]
        ids = [column for column in unnamed if self._mostly(column, is_picture_id)]
        headed = [column for column in self._table.headed(ID_HEADING) if column in ids]
        headed_in_full = [column for column in headed if self._headings[column] != "id"]
        with_some_pictures = [column for column in self._all if names_picture(self._values[column])]
        return self._only("path", headed_in_full, headed, ids, with_some_pictures)

    def _splits(self, rest: list[int]) -> list[int]:
        candidates = self._candidates(rest)
        headed = [column for column in candidates if self._headings[column] == "split"]
        if headed:
            return headed
        if len(candidates) < 2:  # the one column is the label, be it `valid` and `invalid`
            other_words = ("set", "subset", "dataset", "partition")
            return [column for column in candidates if self._headings[column] in other_words]
        unnamed = [column for column in candidates if column not in self._named_labels]
        worded = [column for column in unnamed if self._mostly(column, plain_split)]
        if worded:
            return worded
        flags = [column for column in unnamed if self._headings[column] in SPLIT_FLAGS]
        return [column for column in flags if self._has_marks(column)]

    def _group(self, rest: list[int]) -> int | None:
        heading = plain_heading(self._options.group or "group")
        column = next((column for column in rest if heading and self._headings[column] == heading), None)
        is_the_label = not self._options.group and self._candidates(rest) == [column]
        return None if is_the_label else column

    def _labels(self, rest: list[int]) -> list[int]:
        if self._table.is_from_label_studio:
            rest = self._annotations(rest)
        candidates = self._candidates(rest)
        named = [column for column in rest if column in self._named_labels]
        numbered = [column for column in self._table.headed(NUMBERED_LABEL_HEADING) if column in candidates]
        if len(numbered) > 1 and not named:
            return numbered
        exact = [column for column in named if self._headings[column] in ("label", "labels")]
        weak = [column for column in self._table.headed(WEAK_LABEL_HEADING) if column in candidates]
        label = self._only("label", exact, named, weak, candidates)
        if self._table.header and label not in named:
            log.info(
                "In %s, the column %s gives the labels.", self._table.sheet.title, self._table.quoted([label])
            )
        return [label]

    def _annotations(self, rest: list[int]) -> list[int]:
        """The columns of a Label Studio export that hold annotations, and not the tasks' own fields."""
        table = self._table
        if table.sheet.answer_headings is not None:
            return [column for column in rest if table.header[column] in table.sheet.answer_headings]
        candidates = self._candidates(rest)
        usual = [column for column in rest if self._headings[column] in label_studio.TEMPLATE_HEADINGS]
        if usual or len(candidates) < 2:
            return usual or candidates
        # A task that nobody has annotated shows only its own fields.
        untouched = [row for row in table.rows if table.cell(row, "annotationid") == ""]
        candidates = [column for column in candidates if not any(row.cell(column) for row in untouched)]
        candidates = [column for column in candidates if not self._is_free_text(column)] or candidates
        if len(candidates) > 1:
            raise UserError(
                f"{table.sheet.title} does not say which of its columns {table.quoted(candidates)} is Label "
                "Studio's annotation, and which are the tasks' own fields. Head the annotation 'choice', or "
                "export as JSON."
            )
        return candidates

    def _marks(self, rest: list[int]) -> list[int]:
        """Columns of marks, each headed by its class. A class may be called `target` or `label`."""
        table = self._table
        candidates = self._candidates(rest)
        named = [column for column in rest if column in self._named_labels]
        headed = [column for column in candidates if table.header and table.header[column]]
        marked = [column for column in headed if self._has_marks(column)]
        self._refuse_stray_marks(marked, [column for column in headed if column not in marked])
        if not marked or not set(named) <= set(marked):
            return []
        if self._options.multi_label and marked != named and self._has_no_other_labels(candidates, marked):
            return marked
        if len(marked) < 2:
            return []
        if (marked == candidates and not named) or table.sheet.title.endswith(ROBOFLOW_TABLE):
            return marked
        counts = self._mark_counts(marked)
        ever_marked = [column for column in marked if any(map(is_marked, self._values[column]))]
        if len(ever_marked) < 2 or counts.count(1) < ONE_HOT_SHARE * len(counts):
            are_several_labels = (
                max(counts) > 1 and not named and self._has_no_other_labels(candidates, marked)
            )
            return marked if are_several_labels else []
        is_one_headed_label = any(self._headings[column] == "label" for column in marked)
        if named and (counts.count(1) < len(counts) or is_one_headed_label):
            raise UserError(
                f"In {table.sheet.title}, the columns {table.quoted(marked)} could each be a class, or "
                f"{table.quoted(named[:1])} could hold the labels. Keep one column of labels."
            )
        log.info("In %s, each of the columns %s is a class.", table.sheet.title, table.quoted(marked))
        return marked

    def _has_no_other_labels(self, candidates: list[int], marked: list[int]) -> bool:
        weak = self._table.headed(WEAK_LABEL_HEADING)
        return not any(column in weak and column not in marked for column in candidates)

    def _refuse_stray_marks(self, marked: list[int], others: list[int]) -> None:
        """One odd cell must not make a class's column pass for something else."""
        table = self._table
        for column in others if marked else ():
            odd = [row for row in table.rows if not is_yes_or_no(row.cell(column))]
            if len(odd) > max(1, len(table.rows) // 50) or not any(map(is_marked, self._values[column])):
                continue
            counts = self._mark_counts([column, *marked])
            if self._options.multi_label or counts.count(1) >= len(counts) - len(odd):
                raise UserError(
                    f"{table.sheet.place(odd[0])} has '{odd[0].cell(column)}' under the class "
                    f"{table.quoted([column])}. Write 1 or 0."
                )

    def _mark_counts(self, columns: list[int]) -> list[int]:
        return [sum(is_marked(row.cell(column)) for column in columns) for row in self._table.rows]

    def _candidates(self, columns: list[int]) -> list[int]:
        """Those that hold something other than paths and row numbers."""
        return [
            column
            for column in columns
            if column not in self._with_pictures and any(self._values[column]) and not self._is_index(column)
        ]

    def _is_index(self, column: int) -> bool:
        values = self._values[column]
        if not INDEX_HEADING.fullmatch(self._headings[column]):
            return False
        return all(map(str.isdecimal, values)) and len(set(values)) == len(values)

    def _is_mostly_distinct(self, column: int) -> bool:
        return 2 * len(set(self._values[column])) > len(self._table.rows)

    def _is_free_text(self, column: int) -> bool:
        """Whether no cell repeats, although there are enough of them. Regions never repeat either."""
        filled = [cell for cell in self._values[column] if cell and not cell.startswith("[{")]
        return len(filled) > 4 and len(set(filled)) == len(filled)

    def _has_marks(self, column: int) -> bool:
        return all(map(is_yes_or_no, set(self._values[column])))

    def _mostly(self, column: int, holds: Callable[[str], object]) -> bool:
        filled = [cell for cell in self._values[column] if cell]
        return 2 * sum(bool(holds(cell)) for cell in filled) > len(filled)

    def _only(self, role: str, *choices: list[int]) -> int:
        """The one column in the first choice that has any."""
        found = next((choice for choice in choices if choice), [])
        if len(found) == 1:
            return found[0]
        table = self._table
        seen = some_of([f"'{cell}'" for cell in table.header or table.rows[0].cells if cell])
        problem = "several columns that could hold" if found else "no column for"
        about_ids = " Ids need their pictures in a folder beside the table." if role == "path" else ""
        raise NoLabels(
            f"{table.sheet.title} has {problem} the {role} (found {seen}). Head one column 'path' and one "
            f"'label', and separate them with commas.{about_ids}"
        )

    def _check_widths(self, columns: Columns) -> None:
        """A row longer than the header has a separator inside a cell, which would cut its label short."""
        table = self._table
        if not table.header or table.sheet.row_word != "line":
            return
        last = max(column for column, heading in enumerate(table.header) if heading)
        longer = [row for row in table.rows if any(row.cells[last + 1 :])]
        is_last_used = last in (columns.path, columns.split, columns.group) or last in columns.labels
        if longer and (is_last_used or len(longer) < len(table.rows)):
            raise UserError(
                f"{table.sheet.place(longer[0])} has more cells than the header. Put quotation marks around "
                "a path or label that contains the separator, or head every column."
            )


def _is_picture_path(cell: str) -> bool:
    return has_picture_ending(written_path(cell))


def _header_and_body(rows: list[Row]) -> tuple[Sequence[str], list[Row]]:
    """Titles may stand above the header, and the header may be missing."""
    above = list(itertools.takewhile(lambda row: not names_picture(row.cells), rows[:HEAD_ROWS]))
    candidates = [row for row in above if sum(map(bool, row.cells)) > 1]
    if not candidates:
        return [], rows[len(above) :] or rows[1:]
    if len(above) < len(rows[:HEAD_ROWS]):
        candidates.reverse()  # the nearest to the pictures; among bare ids, the first
    header = max(candidates, key=lambda row: known_headings(row.cells))
    if not known_headings(header.cells):
        first_data = next((row for row in above if row in candidates and _is_data(row, rows)), None)
        if first_data and first_data.number <= header.number:
            earlier = [row for row in candidates if row.number < first_data.number]
            if not earlier:
                return [], rows[rows.index(first_data) :]
            header = max(earlier, key=lambda row: row.number)
    return header.cells, [row for row in rows if row.number > header.number and row.cells != header.cells]


def _is_data(row: Row, rows: list[Row]) -> bool:
    """A row with an id or a mistyped file is no header: it looks like the rows below it."""
    filled = {column: cell for column, cell in enumerate(row.cells) if cell}
    if list(filled.values()) == [str(number) for number in range(len(filled))]:
        return False  # pandas's headings for columns that have none
    below = [other for other in rows if other.number > row.number and other.cells != row.cells]
    for column, cell in filled.items():
        values = {other.cell(column) for other in below}
        is_file_name = bool(FILE_NAME.fullmatch(cell)) and names_picture(list(values))
        is_number = cell.isdecimal() and len(values) > 2 and all(map(str.isdecimal, values))
        is_repeated = cell in values and (len(filled) == 2 or not cell.isdecimal())
        if is_file_name or is_number or is_repeated:
            return True
    return False
