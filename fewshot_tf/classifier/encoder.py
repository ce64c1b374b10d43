"""Pictures to features, through a frozen backbone and the cache."""

import functools
from collections.abc import Sequence

import numpy as np
import tensorflow as tf

from fewshot_tf.backbones.layer_statistics import LayerStatistics
from fewshot_tf.backbones.precision import has_fast_bfloat16
from fewshot_tf.classifier.blocks import Block, spans
from fewshot_tf.classifier.encoder_model import encoder_model
from fewshot_tf.classifier.examples import Example, pixel_digest
from fewshot_tf.classifier.inputs import Named, Read, read_in_batches
from fewshot_tf.classifier.source import BackboneSource
from fewshot_tf.evaluation.features import EmbeddingGraph, FeatureCache
from fewshot_tf.methods.model import FewShotModel
from pipelines.pictures import UnreadablePicture
from pipelines.progress import progress_bar

# How far a place's row is moved from its picture's: little enough that no probability saturates.
NUDGE = 0.05


class Encoder:
    def __init__(self, model: FewShotModel) -> None:
        self.model, self.framing, self.precision = model, model.framing, "float32"
        self.layered = model.backbone if isinstance(model.backbone, LayerStatistics) else None
        self.blocks, self.patch_width, self._embed = [Block("output", model.dim)], 0, model.embed
        if self.layered:
            layout, self.patch_width = self.layered.layout()
            self.blocks = [Block(name, size, kind == "output") for name, kind, size in layout]
            gpus = [*map(tf.config.experimental.get_device_details, tf.config.get_visible_devices("GPU"))]
            if self.layered.precision == "auto" and has_fast_bfloat16(gpus):
                self.precision = "bfloat16"
            self._embed = functools.partial(self.layered.rows, precision=self.precision)
        self._graph = EmbeddingGraph(self._embed, self.framing.shape)

    @classmethod
    def of(cls, source: BackboneSource) -> "Encoder":
        return cls(encoder_model(source))

    def reframed(self, source: BackboneSource) -> "Encoder":
        """The same backbones, with this source's tiles."""
        return Encoder(encoder_model(source, list(self.model.backbone.towers)))

    @property
    def name(self) -> str:
        if self.layered:
            return ",".join(self.layered.names)
        return self.model.backbone_name or self.model.backbone.name

    def output_span(self, name: str) -> slice:
        """The columns that hold this backbone's own output for the whole picture."""
        return spans(self.blocks)[[block.name for block in self.blocks].index(f"{name} output")]

    @functools.cached_property
    def cache(self) -> FeatureCache:
        """A picture's row stands there under its `pixel_digest`."""
        options = self.model.get_config()["options"]
        return FeatureCache(self.model.backbone, self._graph, self.precision, options)

    def embed(self, pictures: np.ndarray) -> np.ndarray:
        """uint8 `[count, rows, columns, 3]` to `[count, dim]`, without the cache."""
        if len(pictures) == 1 and not self._graph.is_built:
            return self._embed(tf.constant(pictures)).numpy()  # sooner than building the graph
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
        self._fill(features, new, [examples[place][1] for place in new], keep_all=True)
        return features, len(new)

    def embed_all(self, pictures: Sequence[Named], keep_all: bool = False) -> np.ndarray:
        """A row for each picture. One that cannot be read raises `UserError`."""
        features = np.empty((len(pictures), self.model.dim), np.float32)
        self._fill(features, range(len(pictures)), pictures, keep_all)
        return features

    def directions(self, features: np.ndarray) -> np.ndarray:
        """Unit rows whose cosines say how alike two pictures are, before there is any label."""
        outputs = np.concatenate([np.full(block.size, block.is_output) for block in self.blocks])
        centred = features[:, outputs] - self.model.head.centre.numpy()[outputs]
        return centred / np.linalg.norm(centred, axis=1, keepdims=True).clip(1e-12)

    def local_features(self, pixels: np.ndarray) -> np.ndarray | None:
        """What each place of one framed picture shows, `[rows, columns, dim]`, in `embed`'s terms.

        None if the backbone keeps no places.
        """
        if self.layered:
            return self._nudged_rows(pixels)
        maps = self.model.embedding.maps(tf.constant(pixels[None]))[0].numpy()
        return maps if len(maps) > 1 and maps.shape[2] == self.model.dim else None

    def recall(self, digests: Sequence[str]) -> tuple[np.ndarray, list[int]]:
        """The cache's rows for these pictures, and the places of those that it lacks."""
        features = np.full((len(digests), self.model.dim), np.nan, np.float32)
        for row, digest in zip(features, digests, strict=True):
            if (stored := self.cache.load(digest)) is not None and stored.shape == row.shape:
                row[:] = stored
        return features, np.flatnonzero(~np.isfinite(features).all(axis=1)).tolist()

    def _fill(
        self, features: np.ndarray, places: Sequence[int], pictures: Sequence[Named], keep_all: bool
    ) -> None:
        waiting = iter(places)
        with progress_bar("Embedding", len(pictures), "picture") as bar:
            for batch in read_in_batches(pictures, self.framing):
                features[[next(waiting) for _ in batch]] = self.embed_batch(batch, keep_all)
                bar.update(len(batch))

    def _nudged_rows(self, pixels: np.ndarray) -> np.ndarray | None:
        """The picture's row at each place, moved toward that place's patches in the blocks that have any."""
        backbone = self.model.backbone
        found = backbone.statistics(pixels[None], self.precision, places=True)
        if not (sides := [round(one.places.shape[1] ** 0.5) for one in found if one.places is not None]):
            return None
        shape = np.array(backbone.grid) * max(2, max(sides) // min(backbone.grid))
        rows = np.tile(np.concatenate([one.values[0] for one in found]), (*shape, 1))
        for one, span in zip(found, spans(self.blocks), strict=False):
            if one.places is not None:
                side, tiles = round(one.places.shape[1] ** 0.5), np.asarray(one.places)[backbone.views > 1 :]
                places = tiles.reshape(*backbone.grid, side, side, -1).swapaxes(1, 2)
                places = tf.image.resize(places.reshape(backbone.grid[0] * side, -1, tiles.shape[2]), shape)
                rows[..., span] += NUDGE * (places.numpy() - tiles.mean(axis=(0, 1)))
        return rows
