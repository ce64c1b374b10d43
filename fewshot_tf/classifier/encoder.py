"""Pictures to features, through a frozen backbone and the cache."""

import functools
from collections.abc import Sequence

import numpy as np
import tensorflow as tf

from fewshot_tf.backbones.torch_weights import torch_weights
from fewshot_tf.classifier.examples import Example, pixel_digest
from fewshot_tf.classifier.inputs import Named, Read, read_in_batches
from fewshot_tf.classifier.source import BackboneSource
from fewshot_tf.evaluation.features import EmbeddingGraph, FeatureCache
from fewshot_tf.methods.model import FewShotModel
from fewshot_tf.methods.model_file import load_model, plain_copy
from pipelines.pictures import UnreadablePicture
from pipelines.progress import progress_bar


class Encoder:
    def __init__(self, model: FewShotModel) -> None:
        self.model, self.framing, self._graph = model, model.framing, EmbeddingGraph(model)

    @classmethod
    def of(cls, source: BackboneSource) -> "Encoder":
        if source.run:
            return cls(load_model(source.run))
        if source.layer is not None:
            parts = {"backbone": source.layer, "size": source.spec.size, "crop": source.spec.crop}
            return cls(plain_copy(FewShotModel(source.spec, **parts)))  # so what cannot be loaded fails now
        model = FewShotModel(source.spec)
        if source.weights:
            with torch_weights(source.weights, source.spec.backbone) as weights:
                model.backbone.load_torch(weights)
        else:
            model.backbone.load_pretrained()
        return cls(model)

    @functools.cached_property
    def cache(self) -> FeatureCache:
        """A picture's row stands there under its `pixel_digest`."""
        return FeatureCache(self.model)

    def embed(self, pictures: np.ndarray) -> np.ndarray:
        """uint8 `[count, size, size, 3]` to `[count, dim]`, without the cache."""
        if len(pictures) == 1 and not self._graph.is_built:
            return self.model.embed(tf.constant(pictures)).numpy()  # sooner than building the graph
        return self._graph(pictures)

    def embed_batch(self, reads: Sequence[Read], keep_all: bool = False) -> np.ndarray:
        """Through the cache. Pictures in memory may be an endless stream, so only files' rows are kept."""
        if unreadable := next((read for read in reads if read.fault), None):
            raise UnreadablePicture(unreadable.name, str(unreadable.fault))
        pixels = np.stack([read.pixels for read in reads])  # type: ignore[misc]
        features, new = self.recall(digests := [pixel_digest(picture) for picture in pixels])
        if new:
            features[new] = self.embed(pixels[new])
        for place in new:
            if keep_all or reads[place].is_file:
                self.cache.store(digests[place], features[place])
        return features

    def embed_examples(self, examples: Sequence[tuple[Example, Named]]) -> tuple[np.ndarray, int]:
        """Their features, and how many were not in the cache. An interrupted call loses one batch."""
        features, new = self.recall([example.digest for example, _ in examples])
        if new:
            features[new] = self.embed_all([examples[place][1] for place in new], keep_all=True)
        return features, len(new)

    def embed_all(self, pictures: Sequence[Named], keep_all: bool = False) -> np.ndarray:
        """A row for each picture. One that cannot be read raises `UserError`."""
        rows = [np.zeros((0, self.model.dim), np.float32)]
        with progress_bar("Embedding", len(pictures), "picture") as bar:
            for batch in read_in_batches(pictures, self.framing):
                rows.append(self.embed_batch(batch, keep_all))
                bar.update(len(batch))
        return np.concatenate(rows)

    def directions(self, features: np.ndarray) -> np.ndarray:
        """Unit rows whose cosines say how alike two pictures are, before there is any label."""
        centred = features - self.model.head.centre.numpy()
        return centred / np.linalg.norm(centred, axis=1, keepdims=True).clip(1e-12)

    def local_features(self, pixels: np.ndarray) -> np.ndarray | None:
        """What each place of one framed picture shows, `[rows, columns, dim]`, in `embed`'s terms.

        None if the backbone keeps no places.
        """
        maps = self.model.embedding.maps(tf.constant(pixels[None]))[0].numpy()
        return maps if len(maps) > 1 and maps.shape[2] == self.model.dim else None

    def recall(self, digests: Sequence[str]) -> tuple[np.ndarray, list[int]]:
        """The cache's rows for these pictures, and the places of those that it lacks."""
        features = np.full((len(digests), self.model.dim), np.nan, np.float32)
        for row, digest in zip(features, digests, strict=True):
            if (stored := self.cache.load(digest)) is not None and stored.shape == row.shape:
                row[:] = stored
        return features, np.flatnonzero(~np.isfinite(features).all(axis=1)).tolist()
