"""Finding the picture files under a folder."""

import os
import unicodedata
from collections import Counter, deque
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from pipelines.errors import UserError, some_of
from pipelines.formats import is_unmarked_dicom, refusal_for
from pipelines.progress import log

PICTURE_ENDINGS = (
    ".jpg", ".jpeg", ".jpe", ".jfif", ".png", ".webp", ".gif", ".bmp", ".tif", ".tiff",
    ".heic", ".heif", ".hif", ".avif", ".jp2", ".ppm", ".pgm", ".pbm",
    ".dcm", ".dicom", ".ima",
)  # fmt: skip
MOST_SEARCHED = 10_000
LITTER = {
    "__macosx",
    "__pycache__",
    "thumbs.db",
    "ehthumbs.db",
    "desktop.ini",
    "@eadir",
    "$recycle.bin",
    "icon\r",
}


class FolderContents(NamedTuple):
    """Names are relative to the root, with forward slashes, and sorted."""

    root: str | Path
    pictures: list[str]
    others: list[str]
    repeated_folders: list[str]

    def refused(self) -> dict[str, list[str]]:
        """Videos, raw files and others that hold pictures but are not read, by the reason."""
        by_reason: dict[str, list[str]] = {}
        for name in self.others:
            reason = refusal_for(name)
            if reason:
                by_reason.setdefault(reason, []).append(name)
        return by_reason

    def log_passed_over(self) -> None:
        if self.repeated_folders:
            log.info(
                "Passed over links to folders that are read anyway or lie above %s: %s.",
                self.root,
                some_of(self.repeated_folders),
            )
        for reason, names in self.refused().items():
            log.warning("Passed over %s in %s (%s).", some_of(names, 3), self.root, reason)
        unknown = [name for name in self.others if not refusal_for(name)]
        endings = Counter(os.path.splitext(name)[1].lower() or "no ending" for name in unknown)
        if endings:
            counts = [f"{ending} ({count:,})" for ending, count in sorted(endings.items())]
            log.info("Passed over files in %s that have no picture's ending: %s.", self.root, some_of(counts))


def picture_files(root: str | Path) -> list[Path]:
    """Every picture file under a folder, in the order of their relative names."""
    return [Path(root, name) for name in picture_names(root)]


def picture_names(root: str | Path, *, quiet: bool = False) -> list[str]:
    """Every picture file under a folder, relative to it, with forward slashes and sorted."""
    contents = folder_contents(root)
    if not quiet:
        contents.log_passed_over()
    return contents.pictures


def folder_contents(root: str | Path) -> FolderContents:
    """Links are followed after the real folders, and no folder is entered twice or from below."""
    real_root = Path(root).resolve()
    entered = {str(folder) for folder in real_root.parents}
    waiting = deque([("", str(real_root))])
    names: list[str] = []
    others: list[str] = []
    repeats = []
    while waiting:
        prefix, folder = waiting.popleft()
        if folder in entered:
            repeats.append(prefix)
            continue
        entered.add(folder)
        for entry in _entries(folder):
            is_link = entry.is_symlink()
            if is_link and os.path.isdir(entry.path):
                waiting.append((f"{prefix}{entry.name}/", os.path.realpath(entry.path)))
            elif entry.is_dir(follow_symlinks=False):
                waiting.appendleft((f"{prefix}{entry.name}/", entry.path))
            elif is_link or entry.is_file():
                is_picture = has_picture_ending(entry.name) or is_unmarked_dicom(entry.path)
                (names if is_picture else others).append(prefix + entry.name)
    names.sort(key=lambda name: (portable(name), name))
    contents = FolderContents(root, names, sorted(others), repeats)
    for reason, refused in contents.refused().items():
        if not names and len(refused) > len(others) / 2:
            raise UserError(f"{root} holds no pictures, but files such as {refused[0]} ({reason}).")
    return contents


def folders_below(root: str | Path, depth: int) -> Iterator[tuple[str, list[str]]]:
    """For a search: each folder's relative prefix and files, the shallowest first.

    Folders that cannot be listed are passed over, and so are all after the first `MOST_SEARCHED`.
    """
    real_root = Path(root).resolve()
    waiting, entered = deque([""]), {str(folder) for folder in real_root.parents}
    while waiting and len(entered) < MOST_SEARCHED:
        prefix = waiting.popleft()
        folder = os.path.realpath(real_root / prefix)
        if folder in entered:
            continue
        entered.add(folder)
        _, folders, files = next(os.walk(folder), ("", [], []))
        if prefix.count("/") < depth:
            waiting.extend(f"{prefix}{name}/" for name in sorted(folders) if not is_litter(name))
        yield prefix, [name for name in files if not is_litter(name)]


def is_litter(name: str) -> bool:
    """Hidden files, the locks of open Office files, and what systems leave in folders."""
    return name.startswith((".", "~$")) or name.lower() in LITTER


def has_picture_ending(name: str) -> bool:
    return name.lower().endswith(PICTURE_ENDINGS)


def portable(name: str) -> str:
    """A name that can be printed and is the same on every system; macOS stores accents as separate marks."""
    return (
        name
        if name.isascii()
        else unicodedata.normalize("NFC", name.encode(errors="backslashreplace").decode())
    )


def _entries(folder: str) -> list[os.DirEntry[str]]:
    try:
        with os.scandir(folder) as listing:
            kept = [e for e in listing if not is_litter(e.name)]
    except OSError as error:
        raise UserError(
            f"The folder {folder} cannot be listed ({error.strerror}). Check its path and permissions."
        ) from error
    return sorted(kept, key=lambda entry: entry.name)
