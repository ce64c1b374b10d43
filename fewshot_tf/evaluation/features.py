"""Embed once, score many: tables of features by picture number, and their cache."""

import hashlib
import json
from collections.abc import Callable, Iterable
from typing import TYPE_CHECKING, Any

import keras
import numpy as np
import tensorflow as tf

from fewshot_tf.evaluation.feature_folder import FeatureFolder
from fewshot_tf.kernels.library import own_kernels
from pipelines.episode import Draw, Table
from pipelines.progress import progress_bar
from pipelines.records import Records

if TYPE_CHECKING:
    from fewshot_tf.methods.model import FewShotModel

# Raised whenever one of this package's layers comes to give other features for the same weights.
FEATURES_FORMAT = 2
PIXELS_PER_BATCH = 64 * 84 * 84
CENTRE_SAMPLE = 4096
_NOT_IN_THE_KEY = ("name", "trainable", "shared_object_id")


class FeatureTable:
    """Features of some of the records' pictures, read like the records themselves."""

    def __init__(self, numbers: np.ndarray, values: np.ndarray) -> None:
        self.numbers = numbers
        self.values = values
        # A picture that is not here points past the end, so reading it fails.
        self._rows = np.full(numbers.max() + 1, len(numbers))
        self._rows[numbers] = np.arange(len(numbers))

    def read(self, numbers: np.ndarray) -> np.ndarray:
        return np.asarray(self.values).take(self._rows[numbers], axis=0)


class EmbeddingGraph:
    """Runs `embed` as a graph, in bounded batches, with the weights as they are at each call.

    Args:
        embed: turns uint8 pictures, `[count, rows, columns, 3]`, into a row for each.
        picture_shape: the rows and columns.
    """

    def __init__(self, embed: Callable[[tf.Tensor], Any], picture_shape: tuple[int, int]) -> None:
        rows, columns = picture_shape
        self.picture_shape = (rows, columns)
        self.batch = max(2, PIXELS_PER_BATCH // (rows * columns))
        signature = [tf.TensorSpec([None, rows, columns, 3], tf.uint8)]
        self._graph = tf.function(lambda pictures: embed(pictures), signature, autograph=False)

    @property
    def is_built(self) -> bool:
        return self._graph.experimental_get_tracing_count() > 0

    def __call__(self, pictures: np.ndarray) -> np.ndarray:
        starts = range(0, len(pictures), self.batch)
        return np.concatenate([self._graph(pictures[start : start + self.batch]) for start in starts])


class FeatureCache(FeatureFolder):
    """A folder of features, named after all that decides them, for a layer that TensorFlow runs.

    Args:
        layer: holds the weights and the settings that `graph` computes with.
        graph: makes the features.
        precision: the one in which it really computes on this machine, so never "auto".
        options: anything else that changes a feature and is no setting of the layer, as plain data.
    """

    def __init__(
        self, layer: keras.Layer, graph: EmbeddingGraph, precision: str = "float32", options: Any = None
    ) -> None:
        config = keras.saving.serialize_keras_object(layer)
        facts = [FEATURES_FORMAT, graph.picture_shape, precision, options, _without_names(config)]
        key = hashlib.sha256(json.dumps(facts, default=str).encode())
        key.update(weights_digest(layer).encode())
        if _names_foreign_code(config):
            # A user's code can change in any function that it calls, so it is known by what it computes.
            key.update(graph(_test_cards(graph.picture_shape)).tobytes())
        super().__init__(key.hexdigest())


class Embedder:
    """Makes tables of the features of the records' pictures.

    The features are the backbone's vectors. With `for_method` they are what the model's own parts read,
    which may be maps or the pictures themselves.
    """

    def __init__(self, model: "FewShotModel", records: Records, for_method: bool = False) -> None:
        self.model = model
        self.records = records
        self._form = model.reads if for_method else "vectors"
        self._dim = model.encoded_dim if for_method else model.dim
        self._graph = EmbeddingGraph(model.encode if for_method else model.embed, model.framing.shape)

    def table(self, numbers: np.ndarray, pictures: Table | None = None) -> Table:
        """Features of these pictures, which come from the records or from another table of pictures."""
        pictures = pictures or self.records
        if self._form == "pictures":
            return pictures
        return FeatureTable(numbers, self._features(numbers, pictures))

    def cached(self, numbers: np.ndarray, pictures: Table | None = None) -> Table:
        """The same as `table`, but kept in the cache and read from there as it is needed."""
        pictures = pictures or self.records
        if self._form == "pictures":
            return pictures
        digest = hashlib.sha256(f"{self.records.digest}{self._form}".encode() + numbers.tobytes()).hexdigest()
        cache = FeatureCache(self.model.backbone, self._graph, options=self.model.get_config()["options"])
        stored = cache.load(digest, mapped=True)
        if stored is not None:
            return FeatureTable(numbers, stored)
        features = self._features(numbers, pictures)
        cache.store(digest, features)
        stored = cache.load(digest, mapped=True)
        return FeatureTable(numbers, features if stored is None else stored)

    def split(self, name: str) -> Table:
        return self.cached(self.records.pictures_in(name))

    def training_sample(self) -> tuple[np.ndarray, np.ndarray]:
        """The features and the classes of pictures spread evenly over the training classes."""
        numbers = self.records.pictures_in("train")
        places = np.linspace(0, len(numbers) - 1, min(CENTRE_SAMPLE, len(numbers))).astype(int)
        sample = numbers[places]
        return self.cached(sample).read(sample), self.records.labels[sample]

    def _features(self, numbers: np.ndarray, pictures: Table) -> np.ndarray:
        features = np.empty((len(numbers), self._dim), np.float32)
        with (
            own_kernels(self.model.suits_own_kernels),
            progress_bar("Embedding", len(numbers), "picture") as bar,
        ):
            for first in range(0, len(numbers), self._graph.batch):
                batch = slice(first, first + self._graph.batch)
                features[batch] = self._graph(pictures.read(numbers[batch]))
                bar.update(len(numbers[batch]))
        return features


def pictures_used(draws: Iterable[Draw], total: int) -> np.ndarray:
    """The numbers of the pictures that stand in any of these episodes."""
    is_used = np.zeros(total, bool)
    for draw in draws:
        is_used[draw.support] = True
        is_used[draw.query] = True
    return np.flatnonzero(is_used)


def weights_digest(layer: keras.Layer) -> str:
    digest = hashlib.sha256()
    for weight in layer.weights:
        digest.update(weight.numpy().tobytes())
    return digest.hexdigest()


def _without_names(config: Any) -> Any:
    """A layer's config without what differs between two copies that compute the same."""
    if isinstance(config, dict):
        return {key: _without_names(value) for key, value in config.items() if key not in _NOT_IN_THE_KEY}
    if isinstance(config, list | tuple):
        return [_without_names(value) for value in config]
    return config


def _names_foreign_code(config: Any) -> bool:
    """Whether a layer's config names any class or function from outside this package."""
    if isinstance(config, list | tuple):
        return any(_names_foreign_code(value) for value in config)
    if not isinstance(config, dict):
        return False
    if "module" in config and not str(config["module"]).startswith("fewshot_tf."):
        return True
    return any(_names_foreign_code(value) for key, value in config.items() if key != "dtype")


def _test_cards(picture_shape: tuple[int, int]) -> np.ndarray:
    """Fixed pictures that differ widely: black, white, three kinds of noise, and a ramp of colours."""
    rows, columns = picture_shape
    noise = np.random.RandomState(0).randint(0, 256, (rows, columns, 3))
    down, across = np.meshgrid(np.linspace(0, 255, rows), np.linspace(0, 255, columns), indexing="ij")
    ramp = np.stack([down, across, 255 - across], axis=-1)
    cards = [np.zeros_like(noise), np.full_like(noise, 255), noise, noise // 8, 255 - noise // 8, ramp]
    return np.stack(cards).astype(np.uint8)
