"""The steps of labelling on disk: a JSON line for each, which is only ever appended."""

import json
import os
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout

from fewshot_tf.classifier.folder import JOURNAL_FILE
from fewshot_tf.labelling.labels import Change, Labels, Step
from pipelines.errors import UserError
from pipelines.storage import check_format

JOURNAL_FORMAT, LOCK = 1, ".labelling-lock"


class Journal:
    """Holds the folder against other processes until `close`. Calls must not overlap."""

    def __init__(self, folder: Path, heap: Path) -> None:
        self.path, self.labels = folder / JOURNAL_FILE, Labels()
        self.table_checksums: set[int] = set()
        """Of the CSV files that finishing has written."""
        folder.mkdir(parents=True, exist_ok=True)
        self._lock = FileLock(folder / LOCK, thread_local=False)
        try:
            self._lock.acquire(blocking=False)
        except Timeout as error:
            raise UserError(
                f"{folder} is open in another `label`. Use that one's page, or stop it."
            ) from error
        try:
            self._open(heap.resolve(), folder.resolve())
        except BaseException:
            self.close()
            raise

    def take(self, step: Step) -> Change:
        """The step is on the disk before it counts."""
        self.labels.change_of(step)
        self._append(step)
        return self.labels.apply(step)

    def note_table(self, checksum: int) -> None:
        self._append({"table": checksum})
        self.table_checksums.add(checksum)

    def close(self) -> None:
        self._lock.release()

    def _open(self, heap: Path, folder: Path) -> None:
        lines = self.path.read_bytes().splitlines(keepends=True) if self.path.exists() else []
        self._length, places = 0, None
        for number, line in enumerate(lines, 1):
            if number == len(lines) and not _is_whole(line):
                break  # the writer was killed, so the page never showed this step as done
            try:
                places = (
                    self._replay(json.loads(line), is_first=number == 1) or places if line.strip() else places
                )
            except (ValueError, LookupError, TypeError, AttributeError) as error:
                raise UserError(
                    f"Line {number} of {self.path} is damaged. Mend or delete that line."
                ) from error
            self._length += len(line)
        self._needs_newline = bool(self._length) and not b"".join(lines)[: self._length].endswith(b"\n")
        here = [str(heap), os.path.relpath(heap, folder)]
        if places and self.labels.given and not {*places} & {*here} and Path(places[0]).is_dir():
            raise UserError(f"{folder} holds the labels of {places[0]}. Name that folder, or another `out`.")
        if places != here:
            self._append({"format": JOURNAL_FORMAT, "heap": here})

    def _replay(self, entry: dict[str, Any], is_first: bool) -> list[str] | None:
        """Where the heap was, if the entry says so."""
        if is_first or "format" in entry:
            check_format(self.path, entry["format"], JOURNAL_FORMAT)
            return list(entry["heap"])
        if "table" in entry:
            self.table_checksums.add(entry["table"])
            return None
        try:
            self.labels.apply(entry, in_place=True)
        except UserError as error:
            raise ValueError(error) from error
        return None

    def _append(self, entry: dict[str, Any]) -> None:
        line = b"\n" * self._needs_newline + json.dumps(entry).encode() + b"\n"
        try:
            with self.path.open("ab") as file:
                file.truncate(self._length)  # whatever a kill or a full disk left of a line
                file.write(line)
                file.flush()
                os.fsync(file.fileno())
        except OSError as error:
            raise UserError(
                f"Could not write {self.path}: {error.strerror}. Mend that, and try again."
            ) from error
        self._length, self._needs_newline = self._length + len(line), False


def _is_whole(line: bytes) -> bool:
    try:
        json.loads(line)
    except ValueError:
        return line.endswith(b"\n")
    return True
