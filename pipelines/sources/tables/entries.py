"""What each row of a table says: a path as it was written, a label and a split."""

import re
from collections.abc import Callable
from typing import NamedTuple

from pipelines.errors import some_of
from pipelines.sources.listing import UNLABELLED
from pipelines.sources.split_names import plain_split
from pipelines.sources.tables.columns import MARKS, SPLIT_FLAGS, ColumnFinder
from pipelines.sources.tables.header import header_and_body, plain_heading
from pipelines.sources.tables.label_studio import choices_in
from pipelines.sources.tables.rows import NoLabels, Row, Sheet
from pipelines.sources.tables.written_paths import unguarded, written_path
from pipelines.walk import portable

PREDICTED_UNKNOWN = "unknown"
FORMULA_ERROR = re.compile(r"#(N/A|NAME\?|REF!|VALUE!|DIV/0!)")
DUMMY_PREFIX = re.compile(r"^(label|class|category)_(?=.)")  # from pandas's get_dummies


class Entry(NamedTuple):
    written: str
    label: str
    """Empty for a picture that is listed without one."""
    split: str | None
    row: Row


class SheetEntries:
    def __init__(self, sheet: Sheet, is_picture_id: Callable[[str], bool]) -> None:
        self._sheet = sheet
        self._header, self._rows = header_and_body(sheet.rows)
        if not self._rows:
            raise NoLabels(f"{sheet.title} lists no pictures. It needs a row of path and label for each one.")
        finder = ColumnFinder(sheet, self._header, self._rows)
        self._columns = finder.columns(is_picture_id)
        self._is_from_label_studio = finder.is_from_label_studio
        self.is_from_predict = finder.is_from_predict

    def read(self, split: str | None) -> list[Entry]:
        """`split` is that of the rows that state none."""
        may_lack_labels = self.is_from_predict or self._is_from_label_studio or len(self._columns.labels) > 1
        entries = []
        for row in self._rows:
            if not (cell := row.cell(self._columns.path)):
                raise self._sheet.mistake(row, "has no path. Fill it in")
            entry = Entry(written_path(cell), self._label(row), self._split(row) or split, row)
            if not entry.label and not may_lack_labels and entry.split != "test":
                raise self._sheet.mistake(row, f"has no label for {cell}. Fill it in")
            is_unknown = self.is_from_predict and entry.label == PREDICTED_UNKNOWN
            entries.append(
                entry._replace(label="") if is_unknown or entry.label.lower() in UNLABELLED else entry
            )
        return entries

    def _label(self, row: Row) -> str:
        columns = self._columns.labels
        if len(columns) > 1:
            labels = [DUMMY_PREFIX.sub("", self._header[c]) for c in columns if MARKS[row.cell(c).lower()]]
        elif FORMULA_ERROR.fullmatch(cell := row.cell(columns[0])):
            raise self._sheet.mistake(row, f"has a formula's error, {cell}, for a label. Correct it")
        elif not self._is_from_label_studio:
            labels = [cell]
        elif (choices := choices_in(cell)) is not None:
            labels = choices
        else:
            raise self._sheet.mistake(row, "marks regions, not a class. Label whole pictures with Choices")
        if len(labels) > 1:
            raise self._sheet.mistake(
                row, f"has several classes ({some_of(labels)}), but a picture has one class. Keep one"
            )
        return portable(" ".join(unguarded(labels[0]).split())) if labels else ""

    def _split(self, row: Row) -> str | None:
        if (column := self._columns.split) is None:
            return None
        cell = row.cell(column)
        flag = SPLIT_FLAGS.get(plain_heading(self._header[column])) if self._header else None
        if flag and cell.lower() in MARKS:
            return flag[not MARKS[cell.lower()]]
        if not (split := plain_split(cell)):
            raise self._sheet.mistake(row, f"has the split '{cell}'. Write train, val or test")
        return split
