"""A folder of cached features. This module imports no TensorFlow."""

import numpy as np

from pipelines.errors import UserError
from pipelines.progress import log
from pipelines.storage import cache_folder, replacing


class FeatureFolder:
    """Holds an array for each picture or table, under its digest.

    Args:
        key: a digest of all that decides the features.
    """

    def __init__(self, key: str) -> None:
        self.folder = cache_folder("features") / key[:24]
        self._can_write = True

    def load(self, digest: str, mapped: bool = False) -> np.ndarray | None:
        try:
            return np.load(self.folder / f"{digest}.npy", mmap_mode="r" if mapped else None)
        except (OSError, ValueError, EOFError):
            return None

    def store(self, digest: str, values: np.ndarray) -> None:
        if not self._can_write:
            return
        try:
            with replacing(self.folder / f"{digest}.npy") as partial:
                np.save(partial, values)
        except UserError:
            log.warning("%s cannot be written, so these pictures will be embedded again.", self.folder)
            self._can_write = False
