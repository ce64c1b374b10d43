"""A folder whose labels are in tables, as Roboflow and Kaggle give them."""

import os
import posixpath
from collections import Counter
from collections.abc import Sequence
from pathlib import Path

from pipelines.errors import UserError
from pipelines.progress import log
from pipelines.sources.listing import ListedFile
from pipelines.sources.split_names import plain_split, split_named
from pipelines.sources.tables.rows import NoLabels
from pipelines.sources.tables.sheets import TABLE_ENDINGS
from pipelines.sources.tables.table import list_table
from pipelines.walk import portable

# More files of one kind than this, in one folder, are notes on single pictures.
MOST_TABLES = 10


def possible_tables(names: Sequence[str]) -> list[str]:
    """Those of a folder's files that may hold labels. Kaggle's sample submission has made-up ones."""
    kinds = {
        name: (posixpath.dirname(name), posixpath.splitext(name)[1].lower())
        for name in names
        if "submission" not in posixpath.basename(name).lower()
    }
    counts = Counter(kinds.values())
    return [
        name
        for name, (folder, ending) in kinds.items()
        if ending in TABLE_ENDINGS and ending != ".txt" and counts[folder, ending] <= MOST_TABLES
    ]


def list_tables(root: Path, tables: Sequence[str]) -> tuple[list[str], list[ListedFile]]:
    """The tables that hold labels, and their files. A table's split is in its name or its folder's."""
    used: dict[tuple[str, str], str] = {}
    files: dict[str, tuple[ListedFile, str]] = {}
    passed_over = []
    for table in tables:
        folder, split = posixpath.dirname(table), _split_of(table, tables)
        try:
            listed = list_table(root / table, split=split)
        except NoLabels as error:
            passed_over.append((table, error))
            continue
        if (rival := used.setdefault((folder, split or "train"), table)) != table:
            raise UserError(
                f"{root} holds labels in both {rival} and {table}. Name one, or remove the other."
            )
        for file in listed:
            file = file._replace(name=os.path.normpath(posixpath.join(portable(folder), file.name)))
            first, source = files.setdefault(file.name, (file, table))
            if first.label != file.label:
                raise UserError(
                    f"In {root}, {source} labels {file.name} '{first.label}' and {table} '{file.label}'. "
                    "A picture has one class: name one of the tables, or correct it."
                )
            if file.split == "test":
                files[file.name] = file, table
    for table, reason in passed_over:
        if split_named(table) == "test":
            log.info("Passed over %s, which gives no labels to test on.", table)
        elif not table.endswith(".json"):
            log.warning("Passed over %s: %s", table, reason)
    return list(used.values()), [files[name][0] for name in sorted(files)]


def _split_of(table: str, tables: Sequence[str]) -> str | None:
    """`covid test.csv` is no split, unless another table is for training."""

    def first(name: str, is_strict: bool) -> str | None:
        parts = reversed(posixpath.splitext(name)[0].split("/"))
        return next(filter(None, map(plain_split if is_strict else split_named, parts)), None)

    return first(table, is_strict=all(first(other, is_strict=False) != "train" for other in tables))
