"""The Keras model that holds a classifier's backbones."""

import keras

from fewshot_tf.backbones import make_backbone
from fewshot_tf.backbones.layer_statistics import LayerStatistics
from fewshot_tf.backbones.pretrained.vit import pretrained_transformer
from fewshot_tf.backbones.torch_weights import torch_weights
from fewshot_tf.classifier.source import BackboneSource, Tower
from fewshot_tf.heads import HEADS, head_class
from fewshot_tf.methods.model import FewShotModel
from fewshot_tf.methods.model_file import load_model, plain_copy

EPISODE_HEAD = "simpleshot"


def encoder_model(source: BackboneSource, layers: list[keras.Layer] | None = None) -> FewShotModel:
    """`layers` are the source's backbones, if they are loaded already."""
    if source.lone_run:
        return load_model(source.lone_run)
    backbone = LayerStatistics(
        layers or [_layer(tower) for tower in source.towers],
        [tower.name for tower in source.towers],
        [tower.size for tower in source.towers],
        *(source.grid, source.crop, source.patches, source.precision),
        name="backbone",
    )
    head = head_class(EPISODE_HEAD)(temperature=HEADS[EPISODE_HEAD].temperature or 1.0)
    model = FewShotModel(backbone=backbone, head=head, size=backbone.framing.size)
    # A user's own is copied, so that what cannot be loaded fails now.
    return plain_copy(model) if any(tower.layer is not None for tower in source.towers) else model


def _layer(tower: Tower) -> keras.Layer:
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
