"""The list of the copies that sorting has made in a folder. Only these are ever taken away again."""

import json
from collections import defaultdict
from contextlib import suppress
from pathlib import Path

from pipelines.errors import UserError
from pipelines.storage import check_format, file_digest, read_versioned_json, remove_partials, write_text

LIST_FILE, LIST_FORMAT = ".sorted.jsonl", 2
FORMAT_1_FILE = ".sorted.json"


class CopyList:
    """For each picture's digest, the names of its copies within the folder. Hold the folder's lock."""

    def __init__(self, folder: Path) -> None:
        self._folder, self._file = folder, folder / LIST_FILE
        self.names_by_digest: dict[str, set[str]] = defaultdict(set)
        for name, digest in [*_format_1_entries(folder), *_entries(self._file)]:
            if not _stays_inside(name):
                continue
            if (folder / name).exists():
                self.names_by_digest[digest].add(name)
            else:  # a sorting may have been killed while it made this copy
                remove_partials((folder / name).parent)
        self.rewrite()
        (folder / FORMAT_1_FILE).unlink(missing_ok=True)

    def announce(self, name: str, digest: str) -> None:
        """Call it before the copy is made, so that no kill can leave a copy that is not listed."""
        self.names_by_digest[digest].add(name)
        with self._file.open("a", encoding="ascii") as file:
            file.write(_line(name, digest))

    def rewrite(self) -> None:
        """Drop the lines of copies that are gone."""
        lines = [json.dumps({"format": LIST_FORMAT}) + "\n"]
        for digest, names in self.names_by_digest.items():
            lines += [_line(name, digest) for name in sorted(names)]
        write_text(self._file, "".join(lines))


def _line(name: str, digest: str) -> str:
    return json.dumps({"copy": name, "sha256": digest}) + "\n"


def _entries(file: Path) -> list[tuple[str, str]]:
    if not file.exists():
        return []
    try:
        header, *lines = file.read_bytes().splitlines()
        check_format(file, int(json.loads(header)["format"]), LIST_FORMAT)
    except (ValueError, LookupError, TypeError) as error:
        raise UserError(
            f"{file} is damaged. Delete it, and the copies made so far will stay where they are."
        ) from error
    entries = []
    for line in lines:
        with suppress(ValueError, LookupError, TypeError):  # the line was cut short
            entry = json.loads(line)
            entries.append((str(entry["copy"]), str(entry["sha256"])))
    return entries


def _format_1_entries(folder: Path) -> list[tuple[str, str]]:
    """That format has no digests. An edited copy gets one that no picture has, and so is left alone."""
    if not (folder / FORMAT_1_FILE).exists():
        return []
    names = read_versioned_json(folder / FORMAT_1_FILE, 1)["copies"].values()
    return [(name, file_digest(folder / name)) for name in names if (folder / name).is_file()]


def _stays_inside(name: str) -> bool:
    """Whether the name is that of a file in a label's folder."""
    parts = Path(name).parts
    return len(parts) == 2 and ".." not in parts and not Path(name).anchor
