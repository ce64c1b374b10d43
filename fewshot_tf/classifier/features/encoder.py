"""Pictures to features, through frozen backbones and the cache.

The encoder itself is plain data. Its `backend` runs the network, and is opened when it is first needed:
ONNX Runtime for pretrained transformers, and TensorFlow for any other backbone.
"""

import dataclasses
import functools
import json
import re
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from fewshot_tf.backbones.runtime.network import RuntimeNetwork
from fewshot_tf.classifier.data.examples import ExampleSet, ReadPictures
from fewshot_tf.classifier.data.pictures import DecodedPicture, PictureInput, pixel_digest, read_in_batches
from fewshot_tf.classifier.features.layout import FeatureLayout
from fewshot_tf.classifier.features.places import nudged_rows
from fewshot_tf.classifier.features.runtime_backend import RuntimeBackend
from fewshot_tf.classifier.features.source import BackboneSource
from fewshot_tf.evaluation.feature_folder import FeatureFolder
from pipelines.framing import Framing, Tones, WholeFraming
from pipelines.progress import progress_bar

if TYPE_CHECKING:
    from fewshot_tf.classifier.features.keras_backend import KerasBackend
    from fewshot_tf.methods.model import FewShotModel

FOREIGN_MODULE = re.compile(r'"module": "(?!keras\b|fewshot_tf\b)')


class StoredEncoder(NamedTuple):
    description: dict[str, Any]
    """Data for JSON."""
    arrays: dict[str, np.ndarray]
    files: dict[str, bytes]
    """By their endings."""


class Encoder:
    """One network that gives each picture a row of named blocks. Make one with `of` or `from_stored`."""

    def __init__(self, layout: FeatureLayout, framing: Framing, precision: str) -> None:
        self.layout = layout
        self.framing = framing
        self.precision = precision
        self._stored_network: tuple[dict[str, Any], str, bytes] | None = None
        """What the backend's `stored` gave, until it is opened."""

    @classmethod
    def of(cls, source: BackboneSource, like: "Encoder | None" = None) -> "Encoder":
        """Load a source's backbones, or take them from an encoder that has the same ones."""
        if source.suits_runtime:
            return cls._with_backend(RuntimeBackend.of(source), source.framing, source.precision)
        from fewshot_tf.classifier.features.keras_backend import make_network

        loaded: Any = like.backend.network if like else None
        network = make_network(source, loaded)
        return cls.around(network, source.framing, source.precision)

    @classmethod
    def of_network(cls, network: Any, source: BackboneSource) -> "Encoder":
        """Like `of`, from the source's Keras network, whose weights may have been changed."""
        if not source.suits_runtime:
            return cls.around(network, source.framing, source.precision)
        return cls._with_backend(
            RuntimeBackend.of_layer(network, source.precision), source.framing, source.precision
        )

    @classmethod
    def around(cls, network: Any, framing: Framing, precision: str) -> "Encoder":
        """The encoder in which TensorFlow runs a built network, with its weights as they are now."""
        from fewshot_tf.classifier.features.keras_backend import KerasBackend

        return cls._with_backend(KerasBackend(network, precision), framing, precision)

    @classmethod
    def _with_backend(
        cls, backend: "KerasBackend | RuntimeBackend", framing: Framing, precision: str
    ) -> "Encoder":
        encoder = cls(backend.layout(), framing, precision)
        encoder.backend = backend
        return encoder

    @classmethod
    def from_stored(cls, stored: StoredEncoder) -> "Encoder":
        description = stored.description
        layout = FeatureLayout.from_stored(description["layout"], stored.arrays)
        encoder = cls(layout, _framing_from_json(description["framing"]), description["precision"])
        ((ending, content),) = stored.files.items()
        encoder._stored_network = description["network"], ending, content
        if FOREIGN_MODULE.search(json.dumps(description["network"])):
            encoder.backend  # noqa: B018 (a user's module that is not imported is refused now, not later)
        return encoder

    def stored(self) -> StoredEncoder:
        config, ending, content = self._stored_network or self.backend.stored()
        layout, arrays = self.layout.stored()
        description = {
            "precision": self.precision,
            "framing": dataclasses.asdict(self.framing) | {"tones": self.framing.tones.to_json()},
            "layout": layout,
            "network": config,
        }
        return StoredEncoder(description, arrays, {ending: content})

    @functools.cached_property
    def backend(self) -> "KerasBackend | RuntimeBackend":
        assert self._stored_network
        config, ending, content = self._stored_network
        if ending == RuntimeBackend.ending:
            self.backend = RuntimeBackend(RuntimeNetwork.from_bytes(content))
        else:
            from fewshot_tf.classifier.features.keras_backend import KerasBackend, load_network

            self.backend = KerasBackend(load_network(config, content), self.precision)
        self._stored_network = None  # the weights are large
        return self.backend

    @property
    def name(self) -> str:
        return self.layout.backbone

    @property
    def dim(self) -> int:
        return self.layout.dim

    @property
    def cache(self) -> FeatureFolder:
        """A picture's row stands there under its `pixel_digest`."""
        return self.backend.cache

    def episode_model(self) -> "FewShotModel":
        """A Keras model whose `embed` gives these features, and which can classify episodes of them."""
        return self.backend.episode_model(self.framing.tones)

    def embed(self, pixels: np.ndarray) -> np.ndarray:
        """Framed pictures, uint8 `[count, rows, columns, 3]`, to `[count, dim]`, without the cache."""
        return self.backend.embed(pixels)

    def embed_batch(self, pictures: Sequence[DecodedPicture], keep_all: bool = False) -> np.ndarray:
        """Through the cache. Pictures in memory may be an endless stream, so only files' rows are kept."""
        pixels = np.stack([picture.pixels_or_error() for picture in pictures])
        digests = [pixel_digest(framed) for framed in pixels]
        features, missing = self.recall(digests)
        if missing:
            features[missing] = self.embed(pixels[missing])
        for row in missing:
            if keep_all or pictures[row].is_file:
                self.cache.store(digests[row], features[row])
        return features

    def embed_all(self, pictures: Sequence[PictureInput], keep_all: bool = False) -> np.ndarray:
        """A row for each picture. One that cannot be read raises `UserError`."""
        features = np.empty((len(pictures), self.dim), np.float32)
        self._fill(features, range(len(pictures)), pictures, keep_all)
        return features

    def embed_examples(self, read: ReadPictures) -> tuple[ExampleSet, int]:
        """The examples, and how many were not in the cache. An interrupted call loses one batch."""
        features, missing = self.recall(read.digests)
        self._fill(features, missing, [read.listed[row].picture for row in missing], keep_all=True)
        return read.with_features(features), len(missing)

    def recall(self, digests: Sequence[str]) -> tuple[np.ndarray, list[int]]:
        """The cache's rows for these pictures, and the places of those that it lacks."""
        features = np.full((len(digests), self.dim), np.nan, np.float32)
        for row, digest in zip(features, digests, strict=True):
            stored = self.cache.load(digest)
            if stored is not None and stored.shape == row.shape:
                row[:] = stored
        return features, np.flatnonzero(~np.isfinite(features).all(axis=1)).tolist()

    def directions(self, features: np.ndarray) -> np.ndarray:
        """Unit rows whose cosines say how alike two pictures are, before there is any label."""
        is_output = np.concatenate([np.full(block.size, block.is_output) for block in self.layout.blocks])
        columns = np.flatnonzero(is_output)
        centred = features[:, columns] - self.layout.centre[columns]
        return centred / np.linalg.norm(centred, axis=1, keepdims=True).clip(1e-12)

    def local_features(self, pixels: np.ndarray) -> np.ndarray | None:
        """What each place of one framed picture shows, `[rows, columns, dim]`, in `embed`'s terms.

        It is None if the backbones keep no places.
        """
        row, places = self.backend.places(pixels)
        return nudged_rows(row, places, self.layout) if places else None

    def _fill(
        self, features: np.ndarray, rows: Sequence[int], pictures: Sequence[PictureInput], keep_all: bool
    ) -> None:
        done = 0
        with progress_bar("Embedding", len(pictures), "picture") as bar:
            for batch in read_in_batches(pictures, self.framing):
                features[rows[done : done + len(batch)]] = self.embed_batch(batch, keep_all)
                done += len(batch)
                bar.update(len(batch))


def _framing_from_json(stored: dict[str, Any]) -> Framing:
    kind = WholeFraming if "rows" in stored else Framing
    fields: dict[str, Any] = stored | {"tones": Tones.from_json(stored["tones"])}
    return kind(**fields)
