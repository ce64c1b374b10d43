"""An encoder's network as a Keras layer, run by TensorFlow."""

import functools
import tempfile
from pathlib import Path
from typing import Any

import keras
import numpy as np
import tensorflow as tf

from fewshot_tf.backbones import make_backbone
from fewshot_tf.backbones.layer_statistics import LayerStatistics, Statistic
from fewshot_tf.backbones.precision import has_fast_bfloat16
from fewshot_tf.backbones.pretrained.vit import pretrained_transformer
from fewshot_tf.backbones.torch_weights import torch_weights
from fewshot_tf.classifier.features.layout import Block, FeatureLayout, RunAdapter
from fewshot_tf.classifier.features.source import BackboneSource, Tower
from fewshot_tf.evaluation.features import EmbeddingGraph, FeatureCache
from fewshot_tf.heads import HEADS, head_class
from fewshot_tf.layers.attention import EpisodeAttention
from fewshot_tf.layers.saveable import SaveableLayer
from fewshot_tf.methods.model import FewShotModel
from fewshot_tf.methods.model_config import deserialized
from fewshot_tf.methods.model_file import load_model
from pipelines.framing import Framing, Tones

EPISODE_HEAD = "simpleshot"


class RunStatistics(SaveableLayer):
    """A run's model, read as `LayerStatistics` reads other backbones. Its one block is `model.embed`."""

    grid = (1, 1)
    views = 1

    def __init__(self, model: FewShotModel, **kwargs: Any) -> None:
        super().__init__(**{"autocast": False, **kwargs})
        self.model = model
        self.built = True

    @property
    def names(self) -> list[str]:
        return [self.model.backbone_name or self.model.backbone.name]

    @property
    def framing(self) -> Framing:
        return self.model.framing

    @property
    def sizes(self) -> list[int]:
        return [self.framing.size]

    def layout(self) -> tuple[list[tuple[str, str, int]], int, int]:
        return [("output", "output", self.model.dim)], 0, 0

    def call(self, pictures: tf.Tensor) -> tf.Tensor:
        return self.model.embed(pictures)

    def rows(self, pictures: tf.Tensor, precision: str = "float32") -> tf.Tensor:
        return self.model.embed(pictures)

    def statistics(
        self, pictures: tf.Tensor, precision: str = "float32", places: bool = False
    ) -> list[Statistic]:
        maps = self.model.embedding.maps(tf.convert_to_tensor(pictures)) if places else None
        has_places = maps is not None and maps.shape[1] > 1 and maps.shape[3] == self.model.dim
        by_place = tf.reshape(maps, [len(pictures), -1, self.model.dim]) if has_places else None
        return [Statistic("output", "output", self.model.embed(pictures), by_place)]

    def get_config(self) -> dict[str, Any]:
        return super().get_config() | {"model": self.model.get_config()}

    @classmethod
    def from_config(cls, config: dict[str, Any]) -> "RunStatistics":
        return cls(**{**config, "model": FewShotModel.from_config(config["model"])})


Network = LayerStatistics | RunStatistics


class KerasBackend:
    """Runs a network. With the precision "auto", transformers multiply in bfloat16 where that is fast.

    Only classifiers of format 2 have that precision.
    """

    def __init__(self, network: Network, precision: str) -> None:
        self.network = network
        gpus = [
            tf.config.experimental.get_device_details(gpu) for gpu in tf.config.get_visible_devices("GPU")
        ]
        self.dtype = "bfloat16" if precision == "auto" and has_fast_bfloat16(gpus) else "float32"
        self._rows = functools.partial(network.rows, precision=self.dtype)
        self._graph = EmbeddingGraph(self._rows, network.framing.shape)

    @functools.cached_property
    def cache(self) -> FeatureCache:
        return FeatureCache(self.network, self._graph, self.dtype)

    def layout(self) -> FeatureLayout:
        return layout_of(self.network)

    def embed(self, pixels: np.ndarray) -> np.ndarray:
        if len(pixels) == 1 and not self._graph.is_built:
            return self._rows(tf.constant(pixels)).numpy()  # sooner than building the graph
        return self._graph(pixels)

    def places(self, pixels: np.ndarray) -> tuple[np.ndarray, dict[str, np.ndarray]]:
        """One picture's row; and by the name of each block that keeps places, what each patch adds to it."""
        statistics = self.network.statistics(pixels[None], self.dtype, places=True)
        row = np.concatenate([found.values[0] for found in statistics])
        return row, {found.name: np.asarray(found.places) for found in statistics if found.places is not None}

    def episode_model(self, tones: Tones) -> FewShotModel:
        if isinstance(self.network, RunStatistics):
            self.network.model.tones = tones
            return self.network.model
        head = head_class(EPISODE_HEAD)(temperature=HEADS[EPISODE_HEAD].temperature)
        return FewShotModel(backbone=self.network, head=head, size=self.network.framing.size, tones=tones)

    def stored(self) -> tuple[dict[str, Any], str, bytes]:
        """The network's config, and the ending and the content of its weights' file."""
        with tempfile.TemporaryDirectory() as scratch:
            file = Path(scratch, "network.weights.h5")
            keras.saving.save_weights(self.network, file)
            return keras.saving.serialize_keras_object(self.network), ".weights.h5", file.read_bytes()


def layout_of(network: Network) -> FeatureLayout:
    shapes, patch_width, patch_count = network.layout()
    blocks = []
    for name, kind, size in shapes:
        backbones = [backbone for backbone in network.names if name.startswith(f"{backbone} ")]
        blocks.append(Block(name, size, kind == "output", max(backbones or network.names, key=len)))
    layout = FeatureLayout(
        blocks,
        patch_count=patch_count,
        patch_width=patch_width,
        backbone=",".join(network.names),
        size=max(network.sizes),
        grid=(network.grid[0], network.grid[1]),
    )
    return _with_adapters(layout, network.model) if isinstance(network, RunStatistics) else layout


def make_network(source: BackboneSource, like: Network | None = None) -> Network:
    """The built network of a source. It shares the backbones of `like`, if that is given."""
    if source.lone_run:
        return like or RunStatistics(load_model(source.lone_run))
    network = LayerStatistics(
        towers=list(like.towers) if like else [_tower_layer(tower) for tower in source.towers],
        names=[tower.name for tower in source.towers],
        sizes=[tower.size for tower in source.towers],
        grid=source.grid,
        crop=source.crop,
        patches=source.patches,
        patch_layers=source.patch_layers,
        name="backbone",
    )
    _build(network)
    if like or all(tower.layer is None for tower in source.towers):
        return network
    # A user's own backbone is copied, so that one which could not be loaded again fails now.
    copy = network_from_config(keras.saving.serialize_keras_object(network))
    copy.set_weights(network.get_weights())
    return copy


def load_network(config: dict[str, Any], weights: bytes) -> Network:
    network = network_from_config(config)
    with tempfile.TemporaryDirectory() as scratch:
        file = Path(scratch, "network.weights.h5")
        file.write_bytes(weights)
        keras.saving.load_weights(network, file)
    return network


def network_from_config(config: dict[str, Any]) -> Network:
    network = deserialized({"backbone": config})["backbone"]
    if isinstance(network, LayerStatistics):
        _build(network)
    return network


def _build(network: LayerStatistics) -> None:
    """A blank picture builds even a backbone that leaves its layers to their first call."""
    network(tf.zeros([1, *network.framing.shape, 3]))


def _tower_layer(tower: Tower) -> keras.Layer:
    if tower.run:
        return load_model(tower.run).backbone
    if not tower.checkpoint:
        return tower.layer
    if tower.checkpoint.config:
        return pretrained_transformer(tower.checkpoint)
    backbone = make_backbone(tower.name)
    backbone.build((None, tower.size, tower.size, 3))
    with torch_weights(tower.checkpoint.weights(), tower.name) as weights:
        backbone.load_torch(weights)
    return backbone


def _with_adapters(layout: FeatureLayout, model: FewShotModel) -> FeatureLayout:
    """With a run's centre and attention block as arrays, and the names of the adapters that are left out."""
    adapter = RunAdapter(model.head.centre.numpy())
    attention = model.attention if isinstance(model.attention, EpisodeAttention) else None
    if attention:
        weights = {weight.name: weight.numpy() for weight in attention.weights}
        adapter = RunAdapter(adapter.centre, weights, attention.keys, attention.targets)
    unused = [part.name for part in model.adapters if part is not attention]
    return layout._replace(adapter=adapter, unused_adapters=unused)
