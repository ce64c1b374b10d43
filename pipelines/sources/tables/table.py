"""A table's pictures with their labels and splits."""

import os
from collections.abc import Iterator
from pathlib import Path

from pipelines.errors import UserError
from pipelines.sources.listing import ListedFile, warn_of_unlabelled
from pipelines.sources.split_names import plain_split
from pipelines.sources.tables.entries import Entry, SheetEntries
from pipelines.sources.tables.locating import locate
from pipelines.sources.tables.nearby import NearbyPictures
from pipelines.sources.tables.rows import NoLabels, Sheet
from pipelines.sources.tables.sheets import read_sheets
from pipelines.walk import has_picture_ending, portable


def list_table(table: Path, pictures: Path | None = None, split: str | None = None) -> list[ListedFile]:
    """The table's labelled files, sorted by name.

    Paths are relative to `pictures`, or else to the table. `split` is that of the rows that state none.
    """
    folder = str(pictures or table.parent)
    nearby = NearbyPictures(folder)
    files: dict[str, tuple[ListedFile, str]] = {}
    for sheet in read_sheets(table):
        for file, entry in _listed_files(table, folder, sheet, nearby, sheet.split or split):
            place = f"{sheet.row_word} {entry.row.number}"
            first, first_place = files.setdefault(file.name, (file, place))
            if first.label != file.label:
                raise UserError(
                    f"{table} labels {file.name} '{first.label}' on {first_place} and '{file.label}' on "
                    f"{place}. A picture has one class: remove one of the rows."
                )
            if file.split == "test":  # listed for training too, it must still not be learnt
                files[file.name] = file, place
    if not files:
        raise NoLabels(f"{table} gives no picture a label. Fill in its column of labels.")
    return [files[name][0] for name in sorted(files)]


def _listed_files(
    table: Path, folder: str, sheet: Sheet, nearby: NearbyPictures, split: str | None
) -> Iterator[tuple[ListedFile, Entry]]:
    content = SheetEntries(sheet, nearby.has)
    entries = content.read(split)
    warn_of_unlabelled([entry.written for entry in entries if not entry.label])
    entries = [entry for entry in entries if entry.label]
    paths = locate(table, folder, entries, nearby, content.is_from_predict)
    if entries and not any(map(os.path.isfile, paths.values())):
        remedy = (
            "Move the table into the folder that `predict` ran in, or run this command there."
            if content.is_from_predict
            else f"Put the pictures beside the table, or write each path in full or relative to {folder}."
        )
        raise NoLabels(
            f"None of the {len(entries):,} files in {sheet.title} exists; the first would be "
            f"{paths[entries[0]]}. {remedy}"
        )
    real_folder, files = os.path.realpath(folder), []
    for entry in entries:
        path = paths[entry]
        if not has_picture_ending(path) and not os.path.isfile(path):
            problem = f"has '{entry.written}' for a path, which is no picture file. Correct it"
            raise sheet.mistake(entry.row, problem)
        is_below = path.startswith(f"{folder}/") and not os.path.isabs(entry.written)
        name = path.removeprefix(f"{folder}/") if is_below else os.path.relpath(path, real_folder)
        files.append(ListedFile(entry.label, portable(name), path, entry.split))
    return zip(files if content.is_from_predict else _split_by_folders(files), entries, strict=True)


def _split_by_folders(files: list[ListedFile]) -> list[ListedFile]:
    """Where a table states no split, but lists pictures both in `train/` and in `test/`."""
    splits = [next(filter(None, map(plain_split, file.name.split("/")[:-1])), None) for file in files]
    if any(file.split for file in files) or None in splits or not {"train", "test"} <= set(splits):
        return files
    return [file._replace(split=split) for file, split in zip(files, splits, strict=True)]
