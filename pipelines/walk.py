"""Finding the picture files under a folder."""

import os
import unicodedata
from collections import Counter, deque
from pathlib import Path

from pipelines.errors import UserError, some_of
from pipelines.progress import log

PICTURE_ENDINGS = (
    *(".jpg", ".jpeg", ".jpe", ".jfif", ".png", ".webp", ".gif", ".bmp", ".tif", ".tiff"),
    *(".heic", ".heif", ".hif", ".avif", ".jp2", ".ppm", ".pgm", ".pbm"),
)
# Besides these, every name that starts with a dot is litter.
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


def picture_files(root: str | Path) -> list[Path]:
    """Every picture file under a folder, in the order of their relative names."""
    return [Path(root, name) for name in picture_names(root)]


def picture_names(root: str | Path, *, quiet: bool = False) -> list[str]:
    """Every picture file under a folder, relative to it, with forward slashes and sorted.

    Links are followed after the real folders, and no folder is entered twice or from below.
    """
    real_root = Path(root).resolve()
    entered = {str(folder) for folder in real_root.parents}
    waiting = deque([("", str(real_root))])
    names, repeats, other_endings = [], [], Counter[str]()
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
            elif has_picture_ending(entry.name) and (is_link or entry.is_file()):
                names.append(prefix + entry.name)
            else:
                other_endings[os.path.splitext(entry.name)[1].lower() or "no ending"] += 1
    if repeats and not quiet:
        log.info(
            "Passed over links to folders that are read anyway or lie above %s: %s.", root, some_of(repeats)
        )
    if other_endings and not quiet:
        counts = [f"{ending} ({count:,})" for ending, count in sorted(other_endings.items())]
        log.info("Passed over files in %s that have no picture's ending: %s.", root, some_of(counts))
    return sorted(names, key=lambda name: (portable(name), name))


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
            kept = [e for e in listing if not e.name.startswith(".") and e.name.lower() not in LITTER]
    except OSError as error:
        raise UserError(
            f"The folder {folder} cannot be listed ({error.strerror}). Check its path and permissions."
        ) from error
    return sorted(kept, key=lambda entry: entry.name)
