"""Numbered versions under one model's folder, which TF Serving watches."""

import contextlib
import errno
import shutil
import uuid
from collections.abc import Callable, Iterator
from pathlib import Path

from filelock import FileLock, Timeout

from pipelines.errors import UserError
from pipelines.storage import PARTIAL_PREFIX

GRAPH_FILE = "saved_model.pb"
SAVED_MODEL_PARTS = {GRAPH_FILE, "fingerprint.pb", "variables", "assets", "assets.extra"}


def refuse_unless_versions(base: Path) -> None:
    """Publishing adds to a folder of versions, or starts one; it touches no other."""
    if base.exists() and not base.is_dir():
        raise UserError(f"{base} is a file. Choose a folder for `out`, such as saved_models/NAME.")
    if (base / GRAPH_FILE).exists():
        raise UserError(f"{base} is one version. Give `out` the model's folder, such as saved_models/NAME.")
    numbered = _numbered(base)
    strangers = [entry for entry in sorted(numbered) if not _may_be_version(entry)]
    if strangers:
        raise UserError(
            f"{base} holds other files: {strangers[0].name} is numbered but is no version of a model. "
            "Give each model a folder of its own, such as saved_models/NAME."
        )
    if not versions(base) and set(base.glob("[!.]*")) - set(numbered):
        raise UserError(
            f"{base} holds other files and no versions. Give each model a folder of its own, "
            f"such as {base / 'NAME'}."
        )


def versions(base: Path) -> dict[int, Path]:
    """The numbered folders that hold a SavedModel."""
    return {int(entry.name): entry for entry in _numbered(base) if (entry / GRAPH_FILE).is_file()}


def publish(base: Path, write: Callable[[Path], None]) -> Path:
    """Have `write` fill a hidden folder, then rename that to the next number. Returns the version's path."""
    refuse_unless_versions(base)
    try:
        base.mkdir(parents=True, exist_ok=True)
        _remove_abandoned(base)
        with _owning(base / f"{PARTIAL_PREFIX}{uuid.uuid4().hex[:8]}") as partial:
            write(partial)
            return _rename_to_next(partial, base)
    except OSError as error:
        raise UserError(
            f"Could not write a version into {base}: {error.strerror or error}. Earlier versions are intact. "
            "Free some space or choose another `out`."
        ) from error


def _numbered(base: Path) -> list[Path]:
    return [entry for entry in base.glob("*") if entry.name.isascii() and entry.name.isdecimal()]


def _may_be_version(entry: Path) -> bool:
    """Whole, or still being copied."""
    names = {part.name for part in entry.glob("[!.]*")}
    return entry.is_dir() and (GRAPH_FILE in names or names <= SAVED_MODEL_PARTS)


@contextlib.contextmanager
def _owning(partial: Path) -> Iterator[Path]:
    """Hold the lock beside a partial folder, and remove both at the end. A lock dies with its process."""
    lock = partial.with_suffix(".lock")
    held = FileLock(lock).acquire(timeout=0)
    try:
        with held:
            yield partial
    finally:
        shutil.rmtree(partial, ignore_errors=True)
        lock.unlink(missing_ok=True)


def _remove_abandoned(base: Path) -> None:
    for partial in {entry.with_suffix("") for entry in base.glob(f"{PARTIAL_PREFIX}*")}:
        with contextlib.suppress(Timeout, PermissionError), _owning(partial):
            pass


def _rename_to_next(finished: Path, base: Path) -> Path:
    while True:
        last = max((int(entry.name) for entry in _numbered(base)), default=0)
        try:
            return finished.rename(base / str(last + 1))
        except OSError as error:
            if error.errno not in (errno.ENOTEMPTY, errno.EEXIST):  # or another export took that number
                raise
