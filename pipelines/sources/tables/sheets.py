"""From a file to rows of text, by the file's ending."""

from pathlib import Path

from pipelines.sources.tables.delimited import read_delimited
from pipelines.sources.tables.label_studio import read_tasks
from pipelines.sources.tables.rows import Sheet
from pipelines.sources.tables.workbook import read_workbook

READERS = {
    **dict.fromkeys((".csv", ".tsv", ".tab", ".txt"), read_delimited),
    **dict.fromkeys((".xlsx", ".xlsm"), read_workbook),
    ".json": read_tasks,
}
TABLE_ENDINGS = tuple(READERS)


def read_sheets(table: Path) -> list[Sheet]:
    """One sheet, or one for each split. Empty rows are left out."""
    return READERS[table.suffix.lower()](table)
