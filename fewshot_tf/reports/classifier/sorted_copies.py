"""Copies of pictures in a folder for each label. The pictures themselves are only read."""

import itertools
import os
import re
import shutil
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from filelock import FileLock

from fewshot_tf.reports.classifier.copy_list import CopyList
from pipelines.errors import UserError
from pipelines.outputs import check_writable
from pipelines.storage import LONGEST_NAME, explaining_failure, file_digest, replacing

LOCK_FILE = ".sorted.lock"
LONGEST_FOLDER = 60  # letters, of up to four bytes each
# What some file system refuses in a name, hides, or takes for a device.
UNSAFE = re.compile(
    r'[\x00-\x1f<>:"/\\|?*]|^[.~]|[. ]$|^(?=(con|prn|aux|nul|com\d|lpt\d)(\.|$))', re.IGNORECASE
)


def check_sorting_folder(folder: Path, inputs: list[Path]) -> None:
    for path in inputs:
        if is_within(path, folder):
            raise UserError(f"{folder} holds the pictures of {path}. Choose a new folder for `sort_into`.")
    check_writable(folder, folder, "sort_into")


def is_within(path: Path, folder: Path) -> bool:
    return Path(os.path.abspath(path)).is_relative_to(os.path.abspath(folder))


@contextmanager
def sorting_into(folder: Path) -> Iterator[Callable[[Path, str], None]]:
    """Yield a function that copies a picture into its label's folder.

    No file is replaced: another picture of the same name gets a number. A picture is known by its content, so
    the copies that an earlier sorting made of it under another label or name are taken away, unless they
    have been edited.
    """
    with explaining_failure(folder):
        folder.mkdir(parents=True, exist_ok=True)
        lock = FileLock(folder / LOCK_FILE).acquire()
    with lock:
        copies = CopyList(folder)
        yield _Sorting(folder, copies).copy
        copies.rewrite()


class _Sorting:
    def __init__(self, folder: Path, copies: CopyList) -> None:
        self._folder, self._copies = folder, copies
        self._folder_by_label: dict[str, str] = {}
        self._sorted_digests: set[str] = set()
        # Both are kept for each "label/file name", so that pictures which share it look at each file once.
        self._untried_names: dict[str, Iterator[str]] = {}
        self._found_names: dict[tuple[str, str], str] = {}

    def copy(self, picture: Path, label: str) -> None:
        digest = file_digest(picture)
        earlier_names = set() if digest in self._sorted_digests else set(self._copies.names_by_digest[digest])
        self._sorted_digests.add(digest)
        name = self._place(picture, digest, self._label_folder(label))
        for earlier_name in earlier_names - {name}:
            self._take_away(earlier_name, digest, keep=(picture, self._folder / name))

    def _label_folder(self, label: str) -> str:
        if label not in self._folder_by_label:
            taken = {name.casefold() for name in self._folder_by_label.values()}
            names = _numbered(UNSAFE.sub("_", label[:LONGEST_FOLDER]), "")
            self._folder_by_label[label] = next(name for name in names if name.casefold() not in taken)
        return self._folder_by_label[label]

    def _place(self, picture: Path, digest: str, label_folder: str) -> str:
        """The name of a file there that equals the picture. It is copied if there is none."""
        wanted = f"{label_folder}/{picture.name}"
        found = self._found_names.get((wanted, digest))
        if found and self._digest_of(found) == digest:
            return found
        untried = self._untried_names.setdefault(wanted, _numbered(picture.stem, picture.suffix))
        while True:
            name = f"{label_folder}/{next(untried)}"
            if not os.path.lexists(self._folder / name):
                break
            digest_there = self._digest_of(name)
            self._found_names[wanted, digest_there] = name
            if digest_there == digest:
                return name
        self._copies.announce(name, digest)
        with replacing(self._folder / name) as partial:
            shutil.copy2(picture, partial)
        self._found_names[wanted, digest] = name
        return name

    def _take_away(self, name: str, digest: str, keep: tuple[Path, ...]) -> None:
        copy = self._folder / name
        is_unedited = self._digest_of(name) == digest
        # Links, and file systems that ignore case, give one file several names.
        if is_unedited and any(copy.samefile(file) for file in keep):
            return
        if is_unedited:
            copy.unlink()
            with suppress(OSError):  # it is not empty
                copy.parent.rmdir()
        self._copies.names_by_digest[digest].remove(name)

    def _digest_of(self, name: str) -> str:
        """Empty where there is no file."""
        file = self._folder / name
        return file_digest(file) if file.is_file() else ""


def _numbered(stem: str, ending: str) -> Iterator[str]:
    """The name, and then the name with (2), (3) and so on. The stem is shortened where it has to be."""
    for number in itertools.count(1):
        tail = ending if number == 1 else f" ({number}){ending}"
        while stem and len(os.fsencode(stem + tail)) > LONGEST_NAME:
            stem = stem[:-1]
        yield stem + tail
