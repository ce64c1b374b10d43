"""Embed once, score many: tables of features by picture number, and their cache."""

import hashlib
from collections.abc import Iterable
from typing import Any

import keras
import numpy as np
import tensorflow as tf

from fewshot_tf.kernels.library import own_kernels
from fewshot_tf.methods.model import FewShotModel
from pipelines.episode import Draw, Table
from pipelines.errors import UserError
from pipelines.progress import log, progress_bar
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


class EmbeddingGraph:
    """uint8 pictures to rows, in bounded batches, with the model's weights as they are at each call.

    `for_method` gives what the model's own parts read, which may be more than the backbone's vectors.
    """

    def __init__(self, model: FewShotModel, for_method: bool = False, own_embed: Any = None) -> None:
        embed, self.dim = (model.encode, model.encoded_dim) if for_method else (model.embed, model.dim)
        embed, (rows, columns) = own_embed or embed, model.framing.shape
        self.batch = max(2, PIXELS_PER_BATCH // (rows * columns))
        signature = [tf.TensorSpec([None, rows, columns, 3], tf.uint8)]
        self._graph = tf.function(lambda pictures: embed(pictures), signature, autograph=False)

    @property
    def is_built(self) -> bool:
        return self._graph.experimental_get_tracing_count() > 0

    def __call__(self, pictures: np.ndarray) -> np.ndarray:
        starts = range(0, len(pictures), self.batch)
        return np.concatenate([self._graph(pictures[start : start + self.batch]) for start in starts])


class FeatureCache:
    """A folder for one set of weights and preprocessing, with an array for each picture or table of them."""

    def __init__(self, model: FewShotModel) -> None:
        self.folder, self._can_write = cache_folder("features") / embedding_key(model)[:24], True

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


class Embedder:
    """Tables of the records' features. `for_method` is as for `EmbeddingGraph`."""

    def __init__(self, model: FewShotModel, records: Records, for_method: bool = False) -> None:
        self.model, self.records, self._graph = model, records, EmbeddingGraph(model, for_method)
        self._form = model.reads if for_method else "vectors"

    def table(self, numbers: np.ndarray, pictures: Table | None = None) -> Table:
        """Features of these pictures, from the records or from another table of pictures."""
        if self._form == "pictures":
            return pictures or self.records
        return FeatureTable(numbers, self._features(numbers, pictures))

    def _features(self, numbers: np.ndarray, pictures: Table | None) -> np.ndarray:
        values = np.empty((len(numbers), self._graph.dim), np.float32)
        with (
            own_kernels(self.model.suits_own_kernels),
            progress_bar("Embedding", len(numbers), "picture") as bar,
        ):
            for first in range(0, len(numbers), self._graph.batch):
                batch = numbers[first : first + self._graph.batch]
                values[first : first + self._graph.batch] = self._graph(
                    (pictures or self.records).read(batch)
                )
                bar.update(len(batch))
        return values

    def cached(self, numbers: np.ndarray, pictures: Table | None = None) -> Table:
        """`table`, kept on disk by weights, records, preprocessing and pooling, and memory-mapped."""
        if self._form == "pictures":
            return pictures or self.records
        digest = hashlib.sha256(f"{self.records.digest}{self._form}".encode() + numbers.tobytes()).hexdigest()
        cache = FeatureCache(self.model)
        if (values := cache.load(digest, mapped=True)) is None:
            cache.store(digest, values := self._features(numbers, pictures))
        mapped = cache.load(digest, mapped=True)
        return FeatureTable(numbers, values if mapped is None else mapped)

    def split(self, name: str) -> Table:
        return self.cached(self.records.pictures_in(name))

    def training_sample(self) -> tuple[np.ndarray, np.ndarray]:
        """The features and the classes of pictures spread evenly over the training classes."""
        numbers = self.records.pictures_in("train")
        numbers = numbers[np.linspace(0, len(numbers) - 1, min(CENTRE_SAMPLE, len(numbers))).astype(int)]
        return self.cached(numbers).read(numbers), self.records.labels[numbers]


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
