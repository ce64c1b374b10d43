"""The user's own pictures with their labels: from class folders, a table, or a zip of either."""

from pathlib import Path

from pipelines.errors import UserError, some_of
from pipelines.progress import log
from pipelines.sources.archive import is_archive, unpacked
from pipelines.sources.folder import list_folder
from pipelines.sources.listing import ListedFile
from pipelines.sources.spellings import warn_of_doubtful_labels
from pipelines.sources.split_names import is_generic, split_named
from pipelines.sources.tables.columns import ROBOFLOW_TABLE
from pipelines.sources.tables.in_folder import list_tables, possible_tables
from pipelines.sources.tables.sheets import TABLE_ENDINGS
from pipelines.sources.tables.table import list_table
from pipelines.walk import folder_contents


def list_files(place: Path) -> list[ListedFile]:
    """`read_labels`, with warnings about labels that look like slips."""
    files = read_labels(place)
    warn_of_doubtful_labels({file.label for file in files})
    return files


def read_labels(place: Path) -> list[ListedFile]:
    """Each labelled picture with its label, and its split if the source has any."""
    if not place.exists():
        raise UserError(f"There is no folder or file {place}. Check the path.")
    if place.is_dir():
        return _list_contents(place, is_unpacked=False)
    if is_archive(place):
        folder = unpacked(place)
        try:
            return _list_contents(folder, is_unpacked=True)
        except UserError as error:
            raise UserError(str(error).replace(str(folder), str(place))) from error
    if place.suffix.lower() in TABLE_ENDINGS:
        return list_table(place)
    raise UserError(
        f"{place} is neither a folder nor a table nor a zip. Name a folder of class folders (unpack other "
        "archives first), or a table of path and label saved as 'CSV UTF-8' or .xlsx."
    )


def _list_contents(root: Path, is_unpacked: bool) -> list[ListedFile]:
    """Class folders come before a table that lies among them, but a table in a zip cannot be named."""
    contents = folder_contents(root)
    tables = possible_tables(contents.others)
    only_tables = not _has_class_folders(contents.pictures) or any(t.endswith(ROBOFLOW_TABLE) for t in tables)
    if only_tables or is_unpacked:
        used, files = list_tables(root, tables)
        if files and (only_tables or 2 * len(files) > len(contents.pictures)):
            log.info("Taking the labels from %s.", some_of(used))
            return files
    elif unread := [table for table in tables if "/" not in table and not table.endswith(".json")]:
        log.warning(
            "Taking the labels from the folders' names in %s, and not from %s. To use a table, name it.",
            *(root, some_of(unread, 3)),
        )
    contents.log_passed_over()
    return list_folder(root, contents.pictures, unwrap=is_unpacked)


def _has_class_folders(pictures: list[str]) -> bool:
    folders = {picture.rpartition("/")[0] for picture in pictures} - {""}
    names = {
        next((part for part in reversed(folder.split("/")) if not is_generic(part)), "") for folder in folders
    }
    return sum(bool(name) and not split_named(name) for name in names) > 1
