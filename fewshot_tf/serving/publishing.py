"""Numbered versions under one model's folder, which TF Serving watches."""

import errno
import tempfile
from collections.abc import Callable
from pathlib import Path

from pipelines.errors import UserError
from pipelines.storage import PARTIAL_PREFIX


def refuse_unless_versions(base: Path) -> None:
    """Publishing adds to a folder of versions, or starts one; it touches no other."""
    if base.exists() and not base.is_dir():
        raise UserError(f"{base} is a file. Choose a folder for --out, such as saved_models/NAME.")
    if (base / "saved_model.pb").exists():
        raise UserError(f"{base} is one version. Give --out the model's folder, such as saved_models/NAME.")
    if not versions(base) and any(base.glob("[!.]*")):
        raise UserError(
            f"{base} holds other files and no versions. Give each model a folder of its own: "
            f"--out {base / 'NAME'}."
        )


def versions(base: Path) -> list[int]:
    return [int(entry.name) for entry in base.glob("*") if entry.name.isascii() and entry.name.isdecimal()]


def publish(base: Path, write: Callable[[Path], None]) -> Path:
    """Have `write` fill a hidden folder, then rename that to the next number. Returns the version's path."""
    refuse_unless_versions(base)
    try:
        base.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(prefix=PARTIAL_PREFIX, dir=base) as scratch:
            # One level down, since a temporary folder is private and the server may be another user.
            write(finished := Path(scratch, "version"))
            return _rename_to_next(finished, base)
    except OSError as error:
        raise UserError(
            f"Could not write a version into {base}: {error.strerror or error}. Earlier versions are intact. "
            "Free some space or choose another --out."
        ) from error


def _rename_to_next(finished: Path, base: Path) -> Path:
    while True:
        try:
            return finished.rename(base / str(max(versions(base), default=0) + 1))
        except OSError as error:
            if error.errno not in (errno.ENOTEMPTY, errno.EEXIST):  # or another export took that number
                raise
