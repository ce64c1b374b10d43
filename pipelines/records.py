"""Reading prepared records by offset, so that a set larger than memory needs no second path."""

import functools
import json
import os
from pathlib import Path

import numpy as np

from pipelines.errors import UserError
from pipelines.framing import Framing
from pipelines.storage import read_versioned_json
from pipelines.tfrecord import pixels_of

RECORDS_FORMAT = 1
MANIFEST, INDEX, NAMES = "manifest.json", "index.npy", "names.json"
INDEX_ROW = np.dtype(
    [("shard", "<u4"), ("offset", "<u8"), ("length", "<u4"), ("label", "<u4"), ("hash", "<u8")]
)


class Records:
    """A finished records folder. Pictures are numbered class by class, in the manifest's order."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.manifest = read_versioned_json(folder / MANIFEST, RECORDS_FORMAT)
        self.framing = Framing(**self.manifest["framing"])
        self.digest: str = self.manifest["digest"]
        self.benchmark: str = self.manifest["benchmark"]
        classes = self.manifest["classes"]
        self.class_names: list[str] = [group["name"] for group in classes]
        self.class_splits = np.array([group["split"] for group in classes])
        self.class_counts = np.array([group["count"] for group in classes])
        self.class_starts = np.cumsum(self.class_counts) - self.class_counts
        self._index = np.load(folder / INDEX)

    def __len__(self) -> int:
        return len(self._index)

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
        return json.loads((self.folder / NAMES).read_text(encoding="utf-8"))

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
            with path.open("rb", buffering=0) as file:
                for slot in np.flatnonzero(rows["shard"] == shard):
                    record = os.pread(file.fileno(), rows["length"][slot], rows["offset"][slot])
                    pixels = pixels_of(record, pictures.shape[1])
                    if pixels is None:
                        raise UserError(f"{path} is damaged. Delete {self.folder} and prepare it again.")
                    pictures[slot] = np.frombuffer(pixels, np.uint8)
        return pictures.reshape(*numbers.shape, size, size, 3)
