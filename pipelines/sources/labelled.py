"""The user's own pictures with their labels, from a folder of class folders or from a table."""

from collections import defaultdict
from pathlib import Path

from pipelines.errors import UserError, some_of
from pipelines.progress import log
from pipelines.sources.folder import list_folder
from pipelines.sources.listing import ListedFile
from pipelines.sources.table import list_table

TABLE_ENDINGS = (".csv", ".tsv", ".tab", ".txt")


def labelled_files(place: str | Path) -> list[tuple[str, Path]]:
    """`(label, file)` pairs, sorted by label and then by name. Splits, if there are any, are pooled."""
    files = sorted(list_files(Path(place).expanduser()), key=lambda file: (file.label, file.name))
    return [(file.label, Path(file.path)) for file in files]


def list_files(place: Path) -> list[ListedFile]:
    if not place.exists():
        raise UserError(f"There is no folder or file {place}. Check the path.")
    if not place.is_dir() and place.suffix.lower() not in TABLE_ENDINGS:
        raise UserError(
            f"{place} is neither a folder nor a CSV. Name a folder of class folders (unpack an archive "
            "first), or a table of path and label saved as 'CSV UTF-8'."
        )
    files = list_folder(place) if place.is_dir() else list_table(place)
    _warn_of_near_labels({file.label for file in files})
    return files


def _warn_of_near_labels(labels: set[str]) -> None:
    spellings = defaultdict(list)
    for label in sorted(labels):
        spellings[label.casefold()].append(f"'{label}'")
    if near := [" and ".join(group) for group in spellings.values() if len(group) > 1]:
        log.warning(
            "These labels differ only in letter case and count as separate classes: %s. "
            "Spell them alike if they are one.",
            some_of(near),
        )
