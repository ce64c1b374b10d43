"""A table's pictures with their labels, and the tables in a folder, as Roboflow and Kaggle give them."""

import posixpath
from collections import Counter
from collections.abc import Sequence
from pathlib import Path

from pipelines.errors import UserError
from pipelines.progress import log
from pipelines.sources.listing import Entry, NoLabels, ReadOptions, StatedLabels
from pipelines.sources.locating import SAMPLE, Locator, within_source
from pipelines.sources.split_names import split_named, splits_in
from pipelines.sources.tables.cells import LABEL_HEADING
from pipelines.sources.tables.columns import ColumnFinder, Table
from pipelines.sources.tables.entries import read_entries
from pipelines.sources.tables.label_studio import read_json_table
from pipelines.sources.tables.sheets import (
    JSON_ENDINGS,
    TABLE_ENDINGS,
    WORKBOOK_ENDINGS,
    Sheet,
    read_delimited,
    read_workbook,
)

# More files of one kind than this, in one folder, are notes on single pictures.
MOST_TABLES = 10


def read_table(
    file: Path, options: ReadOptions, split: str | None = None, pictures: Path | None = None
) -> StatedLabels:
    """An entry for each row.

    `split` is that of the rows that state none. Paths are relative to `pictures`, or else to the table.
    """
    locator = Locator(file, pictures)
    entries: list[Entry] = []
    is_doubtful = False
    for sheet in _read_sheets(file):
        table = Table(sheet)
        columns = ColumnFinder(table, options).find(locator.nearby.has)
        written = read_entries(table, columns, sheet.split or split, options.multi_label)
        cells = [cell for row in table.rows[:SAMPLE] for cell in row.cells]
        entries += locator.locate(written, predict_examples=cells if table.is_our_output else None)
        is_headed = columns.labels[0] in table.headed(LABEL_HEADING)
        is_doubtful |= not (is_headed or table.is_from_label_studio)
    if not any(entry.labels for entry in entries):
        raise NoLabels(f"{file} gives no picture a label. Fill in its column of labels.")
    return StatedLabels([file.name], entries, is_doubtful)


def possible_tables(names: Sequence[str]) -> list[str]:
    """Those of a folder's files that may be tables of labels. Kaggle's sample submission has made-up ones."""
    kinds = {}
    for name in names:
        folder, file = posixpath.split(name)
        stem, ending = posixpath.splitext(file.lower())
        is_table = ending in TABLE_ENDINGS and (ending != ".txt" or stem == "labels")
        if is_table and "submission" not in stem:
            kinds[name] = folder, ending
    counts = Counter(kinds.values())
    return [name for name, kind in kinds.items() if counts[kind] <= MOST_TABLES]


def read_tables_in(root: Path, tables: Sequence[str], options: ReadOptions) -> StatedLabels:
    """What those of the tables say that hold labels. A table's split is in its name or its folder's."""
    used: dict[tuple[str, str], str] = {}
    entries: list[Entry] = []
    is_doubtful = False
    splits = splits_in([posixpath.splitext(table)[0] for table in tables])
    for table, split in zip(tables, splits, strict=True):
        try:
            stated = read_table(root / table, options, split)
        except NoLabels as reason:
            if split_named(table) == "test":
                log.info("Passed over %s, which gives no labels to test on.", table)
            elif not table.lower().endswith((".json", ".txt")):  # these are often about something else
                log.warning("Passed over %s: %s", table, reason)
            continue
        rival = used.setdefault((posixpath.dirname(table), split or "train"), table)
        if rival != table:
            raise UserError(
                f"{root} holds labels in both {rival} and {table}. Name one, or remove the other."
            )
        entries += within_source(stated.entries, table)
        is_doubtful |= stated.is_doubtful
    return StatedLabels(list(used.values()), entries, is_doubtful)


def _read_sheets(file: Path) -> list[Sheet]:
    """One sheet, or one for each split."""
    ending = file.suffix.lower()
    if ending in WORKBOOK_ENDINGS:
        return read_workbook(file)
    return [read_json_table(file) if ending in JSON_ENDINGS else read_delimited(file)]
