"""The one rule for outputs.

A file is replaced only if it is empty, or is what we last wrote there and holds no work that the new one
would lose. Anything else needs `overwrite`.

We know what we wrote from a receipt. The receipts of a folder's files lie in that folder, so they outlast a
move and a cleared cache. A folder that is an output as a whole needs none, as its manifest lists its files.
"""

import json
import os
import shutil
from collections.abc import Collection, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import IO, Any

from pipelines.errors import UserError, some_of
from pipelines.storage import explaining_failure, file_digest, replacing
from pipelines.walk import is_litter

RECEIPTS_FILE, RECEIPT_FORMAT = ".fewshot-tf-outputs", 1


@contextmanager
def output_file(path: Path, kind: str, binary: bool = False) -> Iterator[IO[Any]]:
    """Open an output for UTF-8 text or for bytes. Call `check_file` first, before the slow work.

    A file, or a symlink's target, is replaced when the block succeeds. A pipe or a device is written into.
    `kind` says what the file is, such as "table of predictions".
    """
    options: dict[str, Any] = {"mode": "wb"}
    if not binary:
        options = {"mode": "w", "encoding": "utf-8", "errors": "backslashreplace", "newline": ""}
    if is_stream(path):
        # Opened again by name, a redirected stdout would be emptied, and written at a second offset.
        descriptor = _standard_stream(path)
        with explaining_failure(path), open(os.dup(descriptor) if descriptor else path, **options) as file:
            yield file
        return
    target = _target(path)
    changed_at = _time_of_change(target)
    with replacing(target) as partial:
        with partial.open(**options) as file:
            if target.exists():
                shutil.copymode(target, partial)
            yield file
        if _time_of_change(target) != changed_at and not may_replace(target, kind):
            raise UserError(f"{path} was changed while the new one was being made, so it is kept as it is.")
        receipt = _receipt(target.name, kind, partial)
    _keep_receipt(target.parent, receipt)


def may_replace(path: Path, kind: str) -> bool:
    """Whether nothing is there, an empty file, or the output of this kind that we last wrote there."""
    if not path.exists():
        return True
    if not path.is_file():
        return False
    if path.stat().st_size == 0:
        return True
    target = _target(path)
    return _last_receipt(target) == _receipt(target.name, kind, target)


def check_file(path: Path, kind: str, *, overwrite: bool = False, argument: str = "out") -> None:
    """Refuse a file that cannot be written, or that the rule protects. Messages name it as `argument`."""
    if is_stream(path):
        return
    if path.is_dir():
        raise UserError(f"`{argument}` names a file to write, and {path} is a folder.")
    check_writable(_target(path).parent, path, argument)
    if overwrite or may_replace(path, kind):
        return
    if _last_receipt(_target(path)).get("kind") == kind:
        raise refusal(path, "has been changed since it was written", argument)
    raise refusal(path, f"exists, and is not known as an earlier {kind}", argument)


def check_folder(
    folder: Path,
    *,
    written: Collection[str] = (),
    loss: str | None = None,
    overwrite: bool | None = False,
    is_replaced_whole: bool = False,
    argument: str = "out",
) -> None:
    """Refuse a folder that cannot be written, or that the rule protects.

    Args:
        folder: the output.
        written: the entries that the folder's manifest says we wrote. Any other is the user's.
        loss: what the folder holds and the new output would not, such as "6 classes that the new one lacks".
        overwrite: whether the user has allowed both to be lost. It is None where they have no such option.
        is_replaced_whole: the new folder takes the old one's place, so hidden entries would be lost too.
        argument: the name by which messages call the folder.
    """
    check_writable(folder, folder, argument)
    if overwrite or not folder.exists():
        return
    others = sorted(set(os.listdir(folder)) - {*written, ".DS_Store"})
    if not is_replaced_whole:
        others = [name for name in others if not is_litter(name)]
    if others:
        loss = f"other files ({some_of(others, 3)})"
    if loss and overwrite is None:
        raise UserError(f"{folder} holds {loss}. Give `{argument}` a new or empty folder.")
    if loss:
        raise refusal(folder, f"holds {loss}", argument)


def refusal(path: Path, reason: str, argument: str = "out") -> UserError:
    return UserError(f"{path} {reason}. Choose another `{argument}`, or pass `overwrite` to replace it.")


def is_stream(path: Path) -> bool:
    """Whether the path is a pipe, a device, or this process's own stdout or stderr."""
    if not os.path.exists(path) or path.is_dir():
        return False
    return not path.is_file() or _standard_stream(path) is not None


def check_writable(folder: Path, output: Path, argument: str) -> None:
    """Refuse an output that lies in, or is, a folder that cannot be made or written."""
    existing = next(place for place in (folder, *folder.absolute().parents) if place.exists())
    if existing.is_dir() and os.access(existing, os.W_OK):
        return
    fault = "is no writable folder" if existing.is_dir() else "is a file"
    raise UserError(f"Could not write {output}: {existing} {fault}. Choose another `{argument}`.")


def _receipt(name: str, kind: str, content: Path) -> dict[str, Any]:
    return {"format": RECEIPT_FORMAT, "name": name, "kind": kind, "sha256": file_digest(content)}


def _keep_receipt(folder: Path, receipt: dict[str, Any]) -> None:
    """Receipts are appended, so that commands which write into one folder at once need no lock."""
    # Without its receipt an output is whole all the same, and is merely kept from being replaced.
    with suppress(OSError), (folder / RECEIPTS_FILE).open("a", encoding="ascii") as file:
        # The line break comes first, so that a line which was cut short does not spoil this one.
        file.write("\n" + json.dumps(receipt))


def _last_receipt(path: Path) -> dict[str, Any]:
    """Empty if there is none."""
    try:
        lines = path.with_name(RECEIPTS_FILE).read_bytes().splitlines()
    except OSError:
        return {}
    for line in reversed(lines):
        with suppress(ValueError, LookupError, TypeError):  # the line is damaged
            receipt = json.loads(line)
            if receipt["name"] == path.name:
                return receipt
    return {}


def _time_of_change(path: Path) -> int | None:
    return path.stat().st_mtime_ns if path.exists() else None


def _target(path: Path) -> Path:
    return Path(os.path.realpath(path)) if path.is_symlink() else path


def _standard_stream(path: Path) -> int | None:
    """The descriptor of stdout or stderr, if the path leads to the same place."""
    for descriptor in (1, 2):
        with suppress(OSError):  # it is closed
            if os.path.samestat(path.stat(), os.fstat(descriptor)):
                return descriptor
    return None
