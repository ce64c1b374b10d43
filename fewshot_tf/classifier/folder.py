"""A classifier on disk: `classifier.json`, and the arrays file that it names by checksum.

The JSON is replaced last, so a save that is cut short leaves the earlier classifier whole. Nothing
else in the folder is touched.
"""

import re
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
import safetensors.numpy
from filelock import FileLock

from pipelines.errors import UserError
from pipelines.storage import read_versioned_json, remove_partials, replacing, write_json

CLASSIFIER_FORMAT = 1
DESCRIPTION_FILE, LOCK = "classifier.json", ".lock"
ARRAYS_FILE = re.compile(r"arrays-[0-9a-f]{8}\.safetensors")


def is_classifier(folder: Path) -> bool:
    return (folder / DESCRIPTION_FILE).is_file()


def refuse_if_foreign(folder: Path) -> None:
    if file := next((path for path in (folder, *folder.parents) if path.is_file()), None):
        raise UserError(f"{file} is a file. Choose a folder for the classifier.")
    names = [entry.name for entry in folder.glob("[!.]*")]
    are_arrays = [bool(ARRAYS_FILE.fullmatch(name)) for name in names]
    if not all(are_arrays) and not (is_classifier(folder) and (any(are_arrays) or (folder / LOCK).exists())):
        raise UserError(f"{folder} holds other files and is no classifier. Choose a new or empty folder.")


def write_classifier(folder: Path, description: dict[str, Any], arrays: dict[str, np.ndarray]) -> None:
    refuse_if_foreign(folder)
    content = safetensors.numpy.save({name: np.ascontiguousarray(array) for name, array in arrays.items()})
    checksum = zlib.crc32(content)
    try:
        folder.mkdir(parents=True, exist_ok=True)
        held = FileLock(folder / LOCK).acquire()
    except OSError as error:
        raise UserError(f"Could not write {folder}: {error.strerror}. Choose another place.") from error
    with held:
        remove_partials(folder)
        with replacing(file := _arrays_file(folder, checksum)) as partial:
            partial.write_bytes(content)
        write_json(
            folder / DESCRIPTION_FILE, {"format": CLASSIFIER_FORMAT, "checksum": checksum, **description}
        )
        for entry in folder.iterdir():
            if ARRAYS_FILE.fullmatch(entry.name) and entry != file:
                entry.unlink()


def read_description(folder: Path) -> dict[str, Any]:
    if is_classifier(folder):
        return read_versioned_json(folder / DESCRIPTION_FILE, CLASSIFIER_FORMAT)
    if (folder / "results.json").is_file():
        raise UserError(
            f"{folder} is a run, which knows no classes. Make a classifier from it first: "
            f"fit PHOTOS --backbone {folder} --out MODEL."
        )
    raise UserError(f"{folder} is not a classifier's folder. Name the --out of a `fit` command.")


def read_arrays(folder: Path, description: dict[str, Any]) -> dict[str, np.ndarray]:
    content = (file := _arrays_file(folder, description["checksum"])).read_bytes()
    if zlib.crc32(content) != description["checksum"]:
        raise ValueError(f"{file.name} fails its checksum")
    return safetensors.numpy.load(content)


@contextmanager
def damage_as_user_error(folder: Path) -> Iterator[None]:
    try:
        yield
    except (OSError, ValueError, LookupError, TypeError, safetensors.SafetensorError) as error:
        raise UserError(
            f"The classifier in {folder} is damaged or incomplete ({str(error).splitlines()[0]}). "
            "Copy the whole folder again, or run `fit` again."
        ) from error


def _arrays_file(folder: Path, checksum: int) -> Path:
    return folder / f"arrays-{checksum:08x}.safetensors"
