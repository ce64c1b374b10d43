"""Reading prepared records by offset, so that a set larger than memory needs no second path."""

import functools
import hashlib
import json
import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from pipelines.errors import UserError
from pipelines.framing import Framing, Tones
from pipelines.storage import read_versioned_json
from pipelines.tfds_metadata import TFDS_FILES
from pipelines.tfrecord import pixels_of

RECORDS_FORMAT = 1
MANIFEST, INDEX, NAMES = "manifest.json", "index.npy", "names.json"
MANIFEST_KEYS = {"benchmark", "framing", "fingerprint", "digest", "shards", "classes"}
SHARD_PATTERN = "pictures-*.tfrecord*"
UNCROPPED_INDEX, UNCROPPED_PATTERN = "uncropped.npy", "uncropped-*.tfrecord"
UNCROPPED_ROW = np.dtype(
    [("shard", "<u4"), ("offset", "<u8"), ("length", "<u4"), ("height", "<u4"), ("width", "<u4")]
)
INDEX_ROW = np.dtype(
    [("shard", "<u4"), ("offset", "<u8"), ("length", "<u4"), ("label", "<u4"), ("hash", "<u8")]
)


class Records:
    """A finished records folder. Pictures are numbered class by class, in the manifest's order."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.manifest = read_manifest(folder)
        self.framing = framing_in(self.manifest)
        self.digest: str = self.manifest["digest"]
        self.benchmark: str = self.manifest["benchmark"]
        self.notes: list[str] = self.manifest.get("notes", [])
        classes = self.manifest["classes"]
        self.class_names: list[str] = [group["name"] for group in classes]
        self.class_splits = np.array([group["split"] for group in classes])
        self.class_counts = np.array([group["count"] for group in classes])
        self.class_starts = np.cumsum(self.class_counts) - self.class_counts
        self._index = self._load_index()
        self._check_shard_sizes(self._index, self.manifest["shards"])
        self._uncropped = self._load_uncropped_index()

    def __len__(self) -> int:
        return len(self._index)

    @property
    def parts(self) -> Sequence["Records"]:
        """The records of each source: just these, unless several were joined."""
        return [self]

    @property
    def labels(self) -> np.ndarray:
        """Each picture's class number."""
        return self._index["label"]

    @property
    def hashes(self) -> np.ndarray:
        """A 64-bit hash of each picture's pixels."""
        return self._index["hash"]

    @functools.cached_property
    def names(self) -> list[str]:
        """Each picture's path within its source."""
        try:
            return json.loads((self.folder / NAMES).read_text(encoding="utf-8"))
        except (OSError, ValueError) as error:
            raise _damaged(self.folder / NAMES) from error

    def classes_in(self, split: str) -> np.ndarray:
        return np.flatnonzero(self.class_splits == split)

    def pictures_in(self, split: str) -> np.ndarray:
        return np.flatnonzero((self.class_splits == split)[self.labels])

    def read(self, numbers: np.ndarray) -> np.ndarray:
        """The pictures with these numbers, as uint8 `[*numbers.shape, size, size, 3]`."""
        size = self.framing.size
        rows = self._index[numbers.ravel()]
        pictures = np.empty((len(rows), size * size * 3), np.uint8)
        for shard in np.unique(rows["shard"]):
            path = self.folder / self.manifest["shards"][shard]
            slots = np.flatnonzero(rows["shard"] == shard)
            try:
                with path.open("rb", buffering=0) as file:
                    for slot, (_, offset, length, _, expected) in zip(
                        slots, rows[slots].tolist(), strict=True
                    ):
                        file.seek(offset)
                        pixels = pixels_of(file.read(length), pictures.shape[1])
                        # The hash also notices sound records that replaced these while they were in use.
                        if pixels is None or pixel_hash(pixels) != expected:
                            raise _damaged(path)
                        pictures[slot] = np.frombuffer(pixels, np.uint8)
            except OSError as error:
                raise _damaged(path) from error
        return pictures.reshape(*numbers.shape, size, size, 3)

    def holds_uncropped(self, numbers: np.ndarray) -> bool:
        """Only training pictures are ever kept uncropped, and they come first."""
        return bool(numbers.max() < len(self._uncropped))

    def read_uncropped(self, numbers: np.ndarray) -> list[np.ndarray]:
        """The whole pictures with these numbers, each as uint8 `[height, width, 3]`."""
        pictures = []
        for shard, offset, length, height, width in self._uncropped[numbers].tolist():
            path = self.folder / uncropped_shard_name(shard)
            try:
                with path.open("rb", buffering=0) as file:
                    file.seek(offset)
                    pixels = pixels_of(file.read(length), height * width * 3)
            except OSError as error:
                raise _damaged(path) from error
            if pixels is None:
                raise _damaged(path)
            pictures.append(np.frombuffer(pixels, np.uint8).reshape(height, width, 3))
        return pictures

    def _load_index(self) -> np.ndarray:
        path = self.folder / INDEX
        index = _load_rows(path, INDEX_ROW)
        if (
            not np.array_equal(index["label"], np.arange(len(self.class_counts)).repeat(self.class_counts))
            or index["shard"].max() >= len(self.manifest["shards"])
            or content_digest(self.manifest["classes"], index) != self.digest
        ):
            raise _damaged(path, MANIFEST)
        return index

    def _load_uncropped_index(self) -> np.ndarray:
        if not self.manifest.get("uncropped"):
            return np.empty(0, UNCROPPED_ROW)
        index = _load_rows(self.folder / UNCROPPED_INDEX, UNCROPPED_ROW)
        if len(index) != len(self.pictures_in("train")):
            raise _damaged(self.folder / UNCROPPED_INDEX)
        names = [uncropped_shard_name(shard) for shard in range(index["shard"].max() + 1)]
        self._check_shard_sizes(index, names)
        return index

    def _check_shard_sizes(self, index: np.ndarray, names: list[str]) -> None:
        """An interrupted copy is found now, not hours into training."""
        sizes = np.bincount(index["shard"], index["length"], len(names))
        for name, size in zip(names, sizes, strict=True):
            path = self.folder / name
            if not path.is_file() or path.stat().st_size != size:
                raise _damaged(path)


def uncropped_shard_name(number: int) -> str:
    return UNCROPPED_PATTERN.replace("*", f"{number:05d}")


def holds_records(folder: Path) -> bool:
    """Whether a folder is, or once was, a records folder."""
    return any(os.path.isfile(folder / name) for name in (MANIFEST, INDEX)) and any(
        folder.glob(SHARD_PATTERN)
    )


def files_of_records(folder: Path) -> set[str]:
    """The names in a folder that preparing records writes."""
    if not holds_records(folder):
        return set()
    shards = [*folder.glob(SHARD_PATTERN), *folder.glob(UNCROPPED_PATTERN)]
    return {MANIFEST, INDEX, NAMES, UNCROPPED_INDEX, *TFDS_FILES, *(shard.name for shard in shards)}


def read_manifest(folder: Path) -> dict[str, Any]:
    manifest = read_versioned_json(folder / MANIFEST, RECORDS_FORMAT)
    if not (
        manifest.keys() >= MANIFEST_KEYS
        and set(manifest["framing"]) == {"size", "crop"}
        and all(set(group) >= {"name", "split", "count"} for group in manifest["classes"])
    ):
        raise _damaged(folder / MANIFEST)
    try:
        framing_in(manifest)
    except (KeyError, TypeError, ValueError) as error:
        raise _damaged(folder / MANIFEST) from error
    return manifest


def framing_in(manifest: dict[str, Any]) -> Framing:
    """With the tones by which a model of these records is to read further pictures."""
    is_benchmark = manifest["benchmark"] != "custom"
    tones = Tones() if is_benchmark else Tones.from_json(manifest.get("tones"))
    return Framing(**manifest["framing"], tones=tones)


def pixel_hash(pixels: bytes) -> int:
    return int.from_bytes(hashlib.sha256(pixels).digest()[:8])


def content_digest(classes: list[dict[str, Any]], index: np.ndarray) -> str:
    """Equal for records that give the same episodes, wherever and whenever they were made."""
    return hashlib.sha256(json.dumps(classes).encode() + index["hash"].tobytes()).hexdigest()


def _load_rows(path: Path, row: np.dtype) -> np.ndarray:
    try:
        rows = np.load(path)
    except Exception as error:  # NumPy parses the file's header as Python
        raise _damaged(path) from error
    if rows.dtype != row:
        raise _damaged(path)
    return rows


def _damaged(path: Path, *or_else: str) -> UserError:
    return UserError(
        f"{' or '.join([str(path), *or_else])} is damaged, missing or has changed while in use. "
        f"Delete {path.parent} and prepare the data again."
    )
