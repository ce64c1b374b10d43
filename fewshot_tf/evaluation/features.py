"""Embed once, score many: tables of features by picture number, and their cache."""

import hashlib
from collections.abc import Iterable
from typing import Any

import keras
import numpy as np
import tensorflow as tf

from fewshot_tf.methods.model import FewShotModel
from pipelines.episode import Draw, Table
from pipelines.progress import progress_bar
from pipelines.records import Records
from pipelines.storage import cache_folder, replacing

FEATURES_FORMAT = 1
PIXELS_PER_BATCH = 64 * 84 * 84
CENTRE_SAMPLE = 4096
_IRRELEVANT = ("name", "trainable", "shared_object_id")


class FeatureTable:
    """Features of some of the records' pictures, read like the records themselves."""

    def __init__(self, numbers: np.ndarray, values: np.ndarray) -> None:
        self.numbers, self.values = numbers, values
        # A picture that is not here points past the end, so reading it fails.
        self._rows = np.full(numbers.max() + 1, len(numbers))
        self._rows[numbers] = np.arange(len(numbers))

    def read(self, numbers: np.ndarray) -> np.ndarray:
        return np.asarray(self.values).take(self._rows[numbers], axis=0)


class Embedder:
    """Embeds pictures with the model's weights as they are at each call.

    `for_method` gives what the model's own parts read, which may be more than the backbone's vectors.
    """

    def __init__(self, model: FewShotModel, records: Records, for_method: bool = False) -> None:
        self.model, self.records = model, records
        self._form = model.reads if for_method else "vectors"
        embed, self._dim = (model.encode, model.encoded_dim) if for_method else (model.embed, model.dim)
        size = model.framing.size
        self._batch = max(8, PIXELS_PER_BATCH // size**2)
        self._embed = tf.function(
            lambda pictures: embed(pictures),
            input_signature=[tf.TensorSpec([None, size, size, 3], tf.uint8)],
            autograph=False,
        )

    def table(self, numbers: np.ndarray, pictures: Table | None = None) -> Table:
        """Features of these pictures, from the records or from another table of pictures."""
        if self._form == "pictures":
            return pictures or self.records
        return FeatureTable(numbers, self._features(numbers, pictures))

    def _features(self, numbers: np.ndarray, pictures: Table | None) -> np.ndarray:
        values = np.empty((len(numbers), self._dim), np.float32)
        with progress_bar("Embedding", len(numbers), "picture") as bar:
            for first in range(0, len(numbers), self._batch):
                batch = numbers[first : first + self._batch]
                values[first : first + self._batch] = self._embed((pictures or self.records).read(batch))
                bar.update(len(batch))
        return values

    def cached(self, numbers: np.ndarray, pictures: Table | None = None) -> Table:
        """`table`, kept on disk by weights, records, preprocessing and pooling, and memory-mapped."""
        if self._form == "pictures":
            return pictures or self.records
        key = hashlib.sha256(
            f"{self.records.digest}{self._form}{embedding_key(self.model)}".encode() + numbers.tobytes()
        )
        path = cache_folder("features") / f"{key.hexdigest()[:24]}.npy"
        try:
            return FeatureTable(numbers, np.load(path, mmap_mode="r"))
        except (OSError, ValueError, EOFError):
            values = self._features(numbers, pictures)
        with replacing(path) as partial:
            np.save(partial, values)
        return FeatureTable(numbers, np.load(path, mmap_mode="r"))

    def split(self, name: str) -> Table:
        return self.cached(self.records.pictures_in(name))

    def training_mean(self) -> np.ndarray:
        """The mean feature of pictures spread evenly over the training classes."""
        numbers = self.records.pictures_in("train")
        spread = np.linspace(0, len(numbers) - 1, min(CENTRE_SAMPLE, len(numbers))).astype(int)
        return np.asarray(
            self.cached(numbers[spread]).read(numbers[spread]).mean(axis=0, dtype=np.float64), np.float32
        )


def pictures_used(draws: Iterable[Draw], total: int) -> np.ndarray:
    used = np.zeros(total, bool)
    for draw in draws:
        used[draw.support] = used[draw.query] = True
    return np.flatnonzero(used)


def embedding_key(model: FewShotModel) -> str:
    """A digest of all that decides the features of a framed picture."""

    def lasting(config: Any) -> Any:
        if isinstance(config, dict):
            return {key: lasting(value) for key, value in config.items() if key not in _IRRELEVANT}
        return list(map(lasting, config)) if isinstance(config, list | tuple) else config

    config = model.get_config()
    described = (FEATURES_FORMAT, config["options"], lasting(config["parts"]["backbone"]))
    return hashlib.sha256(f"{described}{weights_digest(model.backbone)}".encode()).hexdigest()


def weights_digest(backbone: keras.Layer) -> str:
    digest = hashlib.sha256()
    for weight in backbone.weights:
        digest.update(weight.numpy().tobytes())
    return digest.hexdigest()
