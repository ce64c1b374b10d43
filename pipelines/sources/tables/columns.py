"""Which of a table's columns hold the path, the label and the split."""

import re
from collections.abc import Callable, Sequence
from typing import NamedTuple

from pipelines.errors import UserError, some_of
from pipelines.progress import log
from pipelines.sources.split_names import plain_split
from pipelines.sources.tables import label_studio
from pipelines.sources.tables.header import (
    ID_HEADING,
    LABEL_HEADING,
    PATH_HEADING,
    names_picture,
    plain_heading,
)
from pipelines.sources.tables.rows import NoLabels, Row, Sheet
from pipelines.sources.tables.written_paths import written_path
from pipelines.walk import has_picture_ending

ROBOFLOW_TABLE = "_classes.csv"
INDEX_HEADING = re.compile(r"|unnamed\d+|index|id|no|nr|row")
WEAK_LABEL_HEADING = re.compile(r"choices?|tags?|diagnosis|dx|(class|label|category)(id|index)")
MARKS = {
    **dict.fromkeys(["1", "1.0", "1,0", "1.00", "true", "yes", "x"], True),
    **dict.fromkeys(["0", "0.0", "0,0", "0.00", "false", "no", ""], False),
}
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
    """One column, or several that are one-hot."""
    split: int | None


class ColumnFinder:
    def __init__(self, sheet: Sheet, header: Sequence[str], rows: list[Row]) -> None:
        self._sheet, self._header, self._rows = sheet, header, rows
        self._every = range(len(header) or max(len(row.cells) for row in rows))
        self._headings = [plain_heading(heading) for heading in header] or [""] * len(self._every)
        self._values = [[row.cell(column) for row in rows] for column in self._every]
        self._named_labels = self._headed(LABEL_HEADING)
        self._with_pictures = [
            c for c in self._every if self._mostly(c, lambda cell: has_picture_ending(written_path(cell)))
        ]

    @property
    def is_from_predict(self) -> bool:
        headings = set(self._headings)
        return {"path", "label"} <= headings and bool({"confidence", "known", "runnerup1"} & headings)

    @property
    def is_from_label_studio(self) -> bool:
        return not label_studio.OWN_HEADINGS.isdisjoint(self._headings)

    def columns(self, is_picture_id: Callable[[str], bool]) -> Columns:
        path = self._path(is_picture_id)
        rest = [c for c in self._every if c != path]
        if self.is_from_label_studio:
            rest = [c for c in rest if self._headings[c] not in label_studio.BOOKKEEPING]
        splits = self._splits(rest)
        labels = self._labels([c for c in rest if c not in splits])
        columns = Columns(path, labels, self._only("split", splits) if splits else None)
        self._check_widths(columns)
        return columns

    def _path(self, is_picture_id: Callable[[str], bool]) -> int:
        if choice := self._with_pictures or self._headed(PATH_HEADING):
            exact = [c for c in choice if self._headings[c] == "path"]
            return self._only("path", exact, [c for c in choice if "path" in self._headings[c]], choice)
        distinct = [c for c in self._every if 2 * len(set(self._values[c])) > len(self._rows)]
        ids = [c for c in distinct if c not in self._named_labels and self._mostly(c, is_picture_id)]
        headed = [c for c in ids if c in self._headed(ID_HEADING)]
        with_some = [c for c in self._every if names_picture(self._values[c])]
        return self._only("path", [c for c in headed if self._headings[c] != "id"], headed, ids, with_some)

    def _splits(self, rest: list[int]) -> list[int]:
        if headed := [c for c in rest if self._headings[c] == "split" and any(self._values[c])]:
            return headed
        candidates = self._candidates(rest)
        if len(candidates) < 2:  # the one column is the label, be it `valid` and `invalid`
            return [c for c in candidates if self._headings[c] in ("set", "subset", "dataset", "partition")]
        unnamed = [c for c in candidates if c not in self._named_labels]
        return [c for c in unnamed if self._mostly(c, lambda cell: bool(plain_split(cell)))] or [
            c for c in unnamed if self._headings[c] in SPLIT_FLAGS and self._has_marks(c)
        ]

    def _labels(self, rest: list[int]) -> list[int]:
        candidates = self._candidates(rest)
        named = [c for c in rest if c in self._named_labels]
        if one_hot := self._one_hot(candidates, named):
            return one_hot
        label = self._only(
            "label",
            [c for c in named if self._headings[c] in ("label", "labels")],
            named,
            [c for c in self._headed(WEAK_LABEL_HEADING) if c in candidates],
            candidates,
        )
        if self._header and label not in named:
            log.info("Taking the labels from the column '%s' of %s.", self._header[label], self._sheet.title)
        return [label]

    def _one_hot(self, candidates: list[int], named: list[int]) -> list[int]:
        """Columns of marks, each headed by its class. A class may be called `target` or `label`."""
        marked = [c for c in candidates if self._header and self._header[c] and self._has_marks(c)]
        self._refuse_stray_marks(marked, [c for c in candidates if c not in marked])
        if len(marked) < 2 or not set(named) <= set(marked):
            return []
        if (marked == candidates and not named) or self._sheet.title.endswith(ROBOFLOW_TABLE):
            return marked
        marks = [[MARKS[cell.lower()] for cell in self._values[c]] for c in marked]
        singles = sum(sum(row) == 1 for row in zip(*marks, strict=True))
        if sum(map(any, marks)) < 2 or singles < ONE_HOT_SHARE * len(self._rows):
            return []
        headings = some_of([f"'{self._header[c]}'" for c in marked])
        if named and (singles < len(self._rows) or "label" in (self._headings[c] for c in marked)):
            raise UserError(
                f"In {self._sheet.title}, the columns {headings} could each be a class, or "
                f"'{self._header[named[0]]}' could hold the labels. Keep one column of labels."
            )
        log.info("Taking each of the columns %s of %s as a class.", headings, self._sheet.title)
        return marked

    def _refuse_stray_marks(self, marked: list[int], others: list[int]) -> None:
        """One odd cell must not make a class's column pass for something else."""
        for column in others if marked else ():
            odd = [row for row in self._rows if row.cell(column).lower() not in MARKS]
            if len(odd) > max(1, len(self._rows) // 50):
                continue
            counts = [sum(MARKS.get(row.cell(c).lower(), 0) for c in (column, *marked)) for row in self._rows]
            is_ever_marked = any(MARKS.get(cell.lower()) for cell in self._values[column])
            if is_ever_marked and counts.count(1) >= len(counts) - len(odd):
                place = f"{self._sheet.title}, {self._sheet.row_word} {odd[0].number}"
                raise UserError(
                    f"{place} has '{odd[0].cell(column)}' under the class '{self._header[column]}'. "
                    "Write 1 or 0."
                )

    def _candidates(self, columns: list[int]) -> list[int]:
        """Those that hold something other than paths and row numbers."""
        return [
            c
            for c in columns
            if c not in self._with_pictures and any(self._values[c]) and not self._is_index(c)
        ]

    def _is_index(self, column: int) -> bool:
        values = self._values[column]
        is_numbering = all(map(str.isdecimal, values)) and len(set(values)) == len(values)
        return is_numbering and bool(INDEX_HEADING.fullmatch(self._headings[column]))

    def _has_marks(self, column: int) -> bool:
        return all(cell.lower() in MARKS for cell in set(self._values[column]))

    def _headed(self, kind: re.Pattern[str]) -> list[int]:
        return [c for c in self._every if kind.fullmatch(self._headings[c])]

    def _mostly(self, column: int, holds: Callable[[str], bool]) -> bool:
        filled = [cell for cell in self._values[column] if cell]
        return 2 * sum(map(holds, filled)) > len(filled)

    def _only(self, role: str, *choices: list[int]) -> int:
        """The one column in the first choice that has any."""
        found = next((choice for choice in choices if choice), [])
        if len(found) == 1:
            return found[0]
        seen = some_of([f"'{cell}'" for cell in self._header or self._rows[0].cells if cell])
        ids = " Ids need their pictures in a folder beside the table." if role == "path" else ""
        raise NoLabels(
            f"{self._sheet.title} has {'several columns that could hold' if found else 'no column for'} the "
            f"{role} (found {seen}). Head one column 'path' and one 'label', and separate them with commas."
            + ids
        )

    def _check_widths(self, columns: Columns) -> None:
        """A row longer than the header has a separator inside a cell, which would cut its label short."""
        if not self._header or self._sheet.row_word != "line":
            return
        width = max(column + 1 for column, heading in enumerate(self._header) if heading)
        longer = [row for row in self._rows if any(row.cells[width:])]
        used = (columns.path, *columns.labels, columns.split)
        if longer and not (len(longer) == len(self._rows) and width - 1 not in used):
            raise UserError(
                f"{self._sheet.title}, line {longer[0].number} has more cells than the header. Put quotation "
                "marks around a path or label that contains the separator, or head every column."
            )
