"""Pictures to features, through a frozen backbone and a cache."""

import functools
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import tensorflow as tf

from fewshot_tf.backbones.torch_weights import torch_weights
from fewshot_tf.classifier.examples import Example
from fewshot_tf.classifier.inputs import Named, read_in_batches
from fewshot_tf.classifier.source import Source
from fewshot_tf.evaluation.features import embedding_key
from fewshot_tf.methods.model import FewShotModel
from fewshot_tf.methods.model_file import load_model
from pipelines.errors import UserError
from pipelines.pictures import UnreadablePicture
from pipelines.progress import log, progress_bar
from pipelines.storage import cache_folder, replacing

PIXELS_AT_ONCE = 8 * 224 * 224


class Encoder:
    def __init__(self, model: FewShotModel) -> None:
        self.model, self.framing = model, model.framing
        shape = [None, self.framing.size, self.framing.size, 3]
        self._graph = tf.function(model.embed, [tf.TensorSpec(shape, tf.uint8)], autograph=False)

    @classmethod
    def of(cls, source: Source) -> "Encoder":
        if source.run:
            return cls(load_model(source.run))
        model = FewShotModel(source.spec)
        if source.weights:
            with torch_weights(source.weights, source.spec.backbone) as weights:
                model.backbone.load_torch(weights)
        else:
            model.backbone.load_pretrained()
        return cls(model)

    def embed(self, pictures: np.ndarray) -> np.ndarray:
        """uint8 `[count, size, size, 3]` to `[count, dim]`."""
        if len(pictures) == 1 and not self._graph.experimental_get_tracing_count():
            return self.model.embed(tf.constant(pictures)).numpy()  # sooner than building the graph
        step = max(1, PIXELS_AT_ONCE // self.framing.size**2)
        return np.concatenate([self._graph(pictures[n : n + step]) for n in range(0, len(pictures), step)])

    def embed_examples(self, examples: Sequence[tuple[Example, Named]]) -> tuple[np.ndarray, int]:
        """Their features, and how many were not in the cache. An interrupted call loses one batch."""
        features = np.empty((len(examples), self.model.dim), np.float32)
        new = [n for n, (example, _) in enumerate(examples) if not self._recall(example.digest, features[n])]
        places, can_cache = iter(new), True
        with progress_bar("Embedding", len(new), "picture") as bar:
            for batch in read_in_batches((examples[n][1] for n in new), self.framing):
                if changed := next((read for read in batch if read.fault), None):
                    raise UnreadablePicture(changed.name, str(changed.fault))
                for row in self.embed(np.stack([read.pixels for read in batch])):  # type: ignore[misc]
                    features[place := next(places)] = row
                    can_cache = can_cache and self._remember(examples[place][0].digest, row)
                bar.update(len(batch))
        return features, len(new)

    @functools.cached_property
    def _cache(self) -> Path:
        """One folder for each set of weights and preprocessing, with a file for each picture."""
        return cache_folder("embeddings") / embedding_key(self.model)[:24]

    def _recall(self, digest: str, into: np.ndarray) -> bool:
        try:
            into[:] = np.load(self._cache / f"{digest}.npy").reshape(into.shape)
        except (OSError, ValueError, EOFError):
            return False
        return bool(np.isfinite(into).all())

    def _remember(self, digest: str, row: np.ndarray) -> bool:
        try:
            with replacing(self._cache / f"{digest}.npy") as partial:
                np.save(partial, row)
        except UserError:
            log.warning("%s cannot be written, so the next fit embeds these pictures again.", self._cache)
            return False
        return True
