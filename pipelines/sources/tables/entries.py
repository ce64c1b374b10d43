"""What each row of a table says: a path as it was written, labels, a split and a group."""

import re

from pipelines.progress import log
from pipelines.sources.listing import Entry, NoLabels, settle
from pipelines.sources.split_names import plain_split
from pipelines.sources.tables import label_studio
from pipelines.sources.tables.cells import (
    is_formula_error,
    is_marked,
    is_yes_or_no,
    written_label,
    written_path,
)
from pipelines.sources.tables.columns import SPLIT_FLAGS, Columns, Table
from pipelines.sources.tables.sheets import Row

PREDICTED_UNKNOWN = "unknown"
DUMMY_PREFIX = re.compile(r"^(label|class|category)_(?=.)")  # from pandas's get_dummies


def read_entries(table: Table, columns: Columns, split: str | None, multi_label: bool) -> list[Entry]:
    """An entry for each row. `split` is that of the rows that state none."""
    may_be_empty = multi_label or columns.are_marks or table.is_our_output or table.is_from_label_studio
    entries, mistakes = [], []
    for row in _without_guesses(table):
        path = row.cell(columns.path)
        if not path:
            raise table.sheet.mistake(row, "has no path. Fill it in")
        entry = Entry(
            name=written_path(path),
            labels=_labels(table, columns, row),
            split=_split(table, columns, row) or split,
            place=table.sheet.place(row),
            group=None if columns.group is None else _checked(table, row, columns.group, "group") or None,
            other_cells=tuple((table.header[column], row.cell(column)) for column in columns.unused),
        )
        if not entry.labels and not may_be_empty and entry.split != "test":
            mistakes.append(table.sheet.mistake(row, f"has no label for {path}. Fill it in"))
        entries.append(entry if entry.labels or multi_label else entry._replace(labels=None))
    if mistakes:
        settle([entry for entry in entries if entry.labels])  # if some have several, that is the real cause
        raise mistakes[0]
    if not any(entry.labels for entry in entries if entry.split == "test"):
        # Competitions withhold the labels of their test rows, which is not to say that they show nothing.
        entries = [entry._replace(labels=None) if entry.split == "test" else entry for entry in entries]
    return entries


def _without_guesses(table: Table) -> list[Row]:
    """`label` marks the rows that it guessed. Those count only once a person has corrected them."""
    if not table.is_our_output:
        return table.rows
    if "origin" not in table.headings:
        log.warning(
            "%s holds a classifier's answers, and every row counts as checked. Correct or remove the wrong "
            "ones first.",
            table.sheet.title,
        )
        return table.rows
    kept = [row for row in table.rows if not _is_guess(table, row)]
    if len(kept) < len(table.rows):
        log.warning(
            "Left out the %d guessed rows of %s. Set 'origin' to 'given' in those that you have checked.",
            len(table.rows) - len(kept),
            table.sheet.title,
        )
    return kept


def _is_guess(table: Table, row: Row) -> bool:
    guess = table.cell(row, "guess")
    is_corrected = bool(guess) and guess != table.cell(row, "label")
    return (table.cell(row, "origin") or "").lower() == "guessed" and not is_corrected


def _labels(table: Table, columns: Columns, row: Row) -> tuple[str, ...] | None:
    """None if nobody has labelled the row's picture."""
    if columns.are_marks:
        marked = [column for column in columns.labels if is_marked(row.cell(column))]
        return tuple(written_label(DUMMY_PREFIX.sub("", table.header[column])) for column in marked)
    cells = [_checked(table, row, column, "label") for column in columns.labels]
    if table.is_from_label_studio:
        return _annotation(table, row, cells[0])
    if any(cell.startswith(('{"', '[{"')) for cell in cells):
        raise NoLabels(f"{table.sheet.place(row)} has a JSON object for a label. Write a class's name there.")
    if table.is_our_output:
        is_unreadable = bool(table.cell(row, "error")) and not cells[0]
        if is_unreadable or cells[0] == PREDICTED_UNKNOWN:
            return None
    return tuple(written_label(cell) for cell in cells if cell)


def _annotation(table: Table, row: Row, cell: str) -> tuple[str, ...] | None:
    is_skipped = is_marked(table.cell(row, "wascancelled") or "")
    if is_skipped or (not cell and not table.cell(row, "annotationid")):
        return None
    classes = label_studio.classes_in(cell)
    if classes is None:
        raise table.sheet.mistake(row, "marks regions that have no class. Give them labels")
    return tuple(map(written_label, classes))


def _split(table: Table, columns: Columns, row: Row) -> str | None:
    if columns.split is None:
        return None
    cell = row.cell(columns.split)
    flag = SPLIT_FLAGS.get(table.headings[columns.split])
    if flag and is_yes_or_no(cell):
        return flag[0] if is_marked(cell) else flag[1]
    split = plain_split(cell)
    if not split:
        raise table.sheet.mistake(row, f"has the split '{cell}'. Write train, val or test")
    return split


def _checked(table: Table, row: Row, column: int, role: str) -> str:
    cell = row.cell(column)
    if is_formula_error(cell):
        raise table.sheet.mistake(row, f"has a formula's error, {cell}, for a {role}. Correct it")
    return cell
