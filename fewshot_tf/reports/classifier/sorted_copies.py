"""Copies of pictures in a folder for each label. The pictures themselves are only read."""

import filecmp
import itertools
import os
import re
import shutil
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from pipelines.errors import UserError
from pipelines.storage import read_versioned_json, replacing, write_json

LIST_FILE, LIST_FORMAT = ".sorted.json", 1
LONGEST_FOLDER = 60  # letters, of up to four bytes each
# What some file system refuses in a name, hides, or takes for a device.
UNSAFE = re.compile(
    r'[\x00-\x1f<>:"/\\|?*]|^[.~]|[. ]$|^(?=(con|prn|aux|nul|com\d|lpt\d)(\.|$))', re.IGNORECASE
)


def check_sorting_folder(folder: Path, inputs: list[Path]) -> None:
    if held := next((path for path in inputs if is_within(path, folder)), None):
        raise UserError(f"{folder} holds the pictures of {held}. Choose a new folder for `sort_into`.")
    existing = next(path for path in (folder, *folder.absolute().parents) if path.exists())
    if not existing.is_dir() or not os.access(existing, os.W_OK):
        raise UserError(f"{existing} is no writable folder. Choose another `sort_into`.")


def is_within(path: Path, folder: Path) -> bool:
    return Path(os.path.abspath(path)).is_relative_to(os.path.abspath(folder))


@contextmanager
def sorting_into(folder: Path) -> Iterator[Callable[[Path, str], None]]:
    """Yield a function that copies a picture into its label's folder.

    No file is replaced: another picture of the same name gets a number. A copy that an earlier sorting put
    under another label is taken away, if it still equals its picture.
    """
    listing = folder / LIST_FILE
    copies: dict[str, str] = read_versioned_json(listing, LIST_FORMAT)["copies"] if listing.exists() else {}
    folders: dict[str, str] = {}

    def copy(picture: Path, label: str) -> None:
        if label not in folders:
            folders[label] = _folder_name(label, {name.casefold() for name in folders.values()})
        names = _numbered(picture.stem, picture.suffix)
        places = (folder / folders[label] / name for name in names)
        target = next(place for place in places if not os.path.lexists(place) or _are_equal(place, picture))
        earlier = copies.pop(key := os.path.abspath(picture), None)
        if not target.exists():
            with replacing(target) as partial:
                shutil.copy2(picture, partial)
            copies[key] = target.relative_to(folder).as_posix()
        elif earlier and folder / earlier == target:
            copies[key] = earlier
        if earlier and folder / earlier != target:
            _take_away(folder, earlier, picture, target)

    try:
        yield copy
    finally:
        if copies:
            write_json(listing, {"format": LIST_FORMAT, "copies": copies})


def _take_away(folder: Path, name: str, picture: Path, new_copy: Path) -> None:
    copy = folder / name
    is_spare = _are_equal(copy, picture) and not (copy.samefile(picture) or copy.samefile(new_copy))
    if is_spare and is_within(copy, folder):
        copy.unlink()
        with suppress(OSError):  # it is not empty
            copy.parent.rmdir()


def _folder_name(label: str, taken: set[str]) -> str:
    names = _numbered(UNSAFE.sub("_", label[:LONGEST_FOLDER]), "")
    return next(name for name in names if name.casefold() not in taken)


def _numbered(stem: str, ending: str) -> Iterator[str]:
    yield stem + ending
    yield from (f"{stem} ({number}){ending}" for number in itertools.count(2))


def _are_equal(copy: Path, picture: Path) -> bool:
    return copy.is_file() and filecmp.cmp(copy, picture, shallow=False)
