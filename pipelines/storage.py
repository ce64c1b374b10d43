"""Writing that never leaves half a file, versioned JSON, and the cache's place."""

import json
import os
import shutil
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from pipelines.errors import UserError

PARTIAL_PREFIX = ".partial-"


def cache_folder(kind: str) -> Path:
    """Where things that can be made again are kept: `$FEWSHOT_TF_CACHE`, or the user's cache."""
    user_cache = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache")
    return Path(os.environ.get("FEWSHOT_TF_CACHE") or user_cache / "fewshot-tf") / kind


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """Yield a temporary name for a file or folder, which becomes `path` if the block succeeds."""
    partial, displaced = _partial_name(path), _partial_name(path)
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        yield partial
        if partial.is_dir() and path.is_dir():
            path.rename(displaced)
        partial.replace(path)
    except OSError as error:
        reason = os.strerror(error.errno) if error.errno else str(error)
        raise UserError(
            f"Could not write {path}: {reason}. Free some space or choose a place that can be written, "
            "then run the command again."
        ) from error
    finally:
        _remove(partial)
        _remove(displaced)


def remove_partials(folder: Path) -> None:
    """Clear what killed writers left in a folder. The caller holds that folder's lock."""
    for leftover in folder.glob(f"{PARTIAL_PREFIX}*"):
        _remove(leftover)


def write_text(path: Path, text: str) -> None:
    with replacing(path) as partial:
        partial.write_text(text, encoding="utf-8")


def write_json(path: Path, content: dict[str, Any]) -> None:
    write_text(path, json.dumps(content, indent=2) + "\n")


def read_versioned_json(path: Path, newest: int) -> dict[str, Any]:
    """Read one of our JSON files, whose `format` is at most `newest`."""
    try:
        content = json.loads(path.read_text(encoding="utf-8-sig"))
        version = int(content["format"])
    except (OSError, ValueError, KeyError, TypeError) as error:
        raise UserError(
            f"{path} is missing or damaged ({error}). Restore it, or make {path.parent} again."
        ) from error
    check_format(path, version, newest)
    return content


def check_format(path: Path, version: float, newest: int) -> None:
    if version > newest:
        raise UserError(
            f"{path} has format {version:g}; this release reads up to {newest}. Upgrade fewshot-tf."
        )


def _partial_name(path: Path) -> Path:
    # The name keeps its ending because some writers choose their format by it.
    return path.with_name(f"{PARTIAL_PREFIX}{uuid.uuid4().hex[:8]}-{path.name}")


def _remove(path: Path) -> None:
    if os.path.isdir(path):
        shutil.rmtree(path, ignore_errors=True)
    elif os.path.exists(path):
        path.unlink()
