"""The steps of labelling on disk: a JSON line for each, which is only ever appended."""

import json
import os
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NamedTuple

from filelock import FileLock, Timeout

from fewshot_tf.classifier import JOURNAL_FILE
from fewshot_tf.labelling.labels import Change, Labels, LabelState, Step
from fewshot_tf.labelling.migration import migrate
from pipelines.errors import UserError
from pipelines.storage import check_format

JOURNAL_FORMAT = 2
LOCK_FILE = ".labelling-lock"
Entry = dict[str, Any]


class SavedClassifier(NamedTuple):
    """The one that finishing last wrote."""

    checksum: str
    examples: dict[str, str]
    """Each example's class, by its content."""


class Journal:
    """Holds the folder against other processes until `close`.

    It keeps its lines in memory, so it can write them again if the file is moved away or deleted.

    Args:
        folder: where the journal lies.
        heap: the folder of pictures. Only a journal of format 1 needs it, to find its pictures by name.
    """

    def __init__(self, folder: Path, heap: Path) -> None:
        self.path = folder / JOURNAL_FILE
        self.labels = Labels()
        self.saved: SavedClassifier | None = None
        self.writing = threading.RLock()
        """Hold it to check the labels and take a step, with no other step between."""
        self._lines = b""
        self._unfinished_line = b""
        """What a kill or a full disk may have left after the whole lines."""
        self._lock = FileLock(folder / LOCK_FILE, thread_local=False)
        self._hold_folder()
        try:
            self._open(heap)
        except BaseException:
            self.close()
            raise

    def take(self, step: Step) -> Change:
        """The step is on the disk before it counts."""
        with self.writing:
            self.labels.change_of(step)
            self._append(step)
            return self.labels.apply(step)

    def state(self) -> LabelState:
        with self.writing:
            return self.labels.state()

    def note_saved(self, classifier: SavedClassifier) -> None:
        with self.writing:
            self._append({"classifier": classifier.checksum, "examples": classifier.examples})
            self.saved = classifier

    def restore(self) -> None:
        """Write the lines again, if the file has lost any."""
        with self.writing:
            if self._written_length() < len(self._lines):
                self._append({"format": JOURNAL_FORMAT})

    def notice(self) -> str | None:
        """What to tell the user, if the file is no longer as it was left."""
        try:
            with self.writing:
                if self._written_length() == len(self._lines):
                    return None
        except UserError as error:
            return str(error)
        return (
            f"{self.path} has been moved, deleted or cut short. No label is lost: the next one, or Finish, "
            "writes them all there again. A copy that you moved will lack the later labels."
        )

    def close(self) -> None:
        self._lock.release()

    def _hold_folder(self) -> None:
        self._lock.release()
        self.path.parent.mkdir(parents=True, exist_ok=True)
        try:
            self._lock.acquire(blocking=False)
        except Timeout as error:
            raise UserError(
                f"{self.path.parent} is open in another `label`. Use that one's page, or stop it."
            ) from error

    def _open(self, heap: Path) -> None:
        lines = self._read().splitlines(keepends=True)
        if lines and not _is_whole(lines[-1]):  # the page never showed that step as done
            self._unfinished_line = lines.pop()
        self._lines = b"".join(lines)
        entries: dict[int, Entry] = {}
        for number, line in enumerate(lines, 1):
            if line.strip():
                with self._blaming(number):
                    entries[number] = _parsed(line, is_first=not entries)
                    version = float(entries[number].get("format", 0))
                check_format(self.path, version, JOURNAL_FORMAT)
        migrated, additions = migrate(list(entries.values()), self.path.parent, heap)
        for number, entry in zip(entries, migrated, strict=True):
            with self._blaming(number):
                self._replay(entry)
        for entry in additions if entries else [{"format": JOURNAL_FORMAT}]:
            self._append(entry)
            self._replay(entry)

    @contextmanager
    def _blaming(self, line_number: int) -> Iterator[None]:
        try:
            yield
        except (UserError, ValueError, LookupError, TypeError, AttributeError) as error:
            raise UserError(
                f"Line {line_number} of {self.path} is damaged. Mend or delete that line."
            ) from error

    def _replay(self, entry: Entry) -> None:
        if "classifier" in entry:
            self.saved = SavedClassifier(entry["classifier"], dict(entry["examples"]))
        elif "format" not in entry:
            self.labels.apply(entry, in_place=True)

    def _read(self) -> bytes:
        try:
            return self.path.read_bytes()
        except FileNotFoundError:
            return b""
        except OSError as error:
            raise UserError(f"Could not read {self.path}: {error.strerror}. Mend that.") from error

    def _written_length(self) -> int:
        """How much of the lines the file holds. A file that holds anything else is not ours to write."""
        on_disk = self._read()
        if not (self._lines + self._unfinished_line).startswith(on_disk):
            raise UserError(
                f"Something else has changed {self.path}, so no label can be saved. "
                "Put the file back, or stop `label` and start it again."
            )
        return min(len(on_disk), len(self._lines))

    def _append(self, entry: Entry) -> None:
        line = json.dumps(entry).encode() + b"\n"
        if self._lines and not self._lines.endswith(b"\n"):
            line = b"\n" + line
        written = self._written_length()
        try:
            if not written:  # the lock may have been moved away with the folder
                self._hold_folder()
            with self.path.open("ab") as file:
                file.truncate(written)
                self._unfinished_line = line
                file.write(self._lines[written:] + line)
                file.flush()
                os.fsync(file.fileno())
        except OSError as error:
            raise UserError(
                f"Could not write {self.path}: {error.strerror}. Mend that, and try again."
            ) from error
        self._lines += line
        self._unfinished_line = b""


def _parsed(line: bytes, is_first: bool) -> Entry:
    entry = json.loads(line)
    if is_first and "format" not in entry:
        raise ValueError("the first line names no format")
    if entry.get("do") == "label" and not isinstance(entry["labels"], dict):
        raise ValueError("its labels are no mapping")
    return entry


def _is_whole(line: bytes) -> bool:
    try:
        json.loads(line)
    except ValueError:
        return line.endswith(b"\n")
    return True
