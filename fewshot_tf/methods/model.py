"""The one episodic model: `logits = head(adapters(backbone(episode)))`."""

import dataclasses
from typing import Any, NamedTuple

import keras
import tensorflow as tf

from fewshot_tf.backbones import make_backbone
from fewshot_tf.layers import geometry
from fewshot_tf.layers.attention import EpisodeAttention
from fewshot_tf.layers.consistency import consistency_loss
from fewshot_tf.layers.contrastive import contrastive_loss
from fewshot_tf.layers.gate import EpisodeGate
from fewshot_tf.layers.heads import make_head
from fewshot_tf.layers.noise import split_seed
from fewshot_tf.methods.learner import Learner
from fewshot_tf.methods.spec import MethodSpec
from pipelines.episode import Episode, EpisodeShape
from pipelines.framing import Framing

MODEL_FORMAT = 1


class Prediction(NamedTuple):
    logits: Any
    """`[tasks, views, queries, way]`"""
    adapted: Episode
    """The features that the head saw."""
    attention: Any
    """`[tasks, views, targets, keys]`, with no keys if the method has no attention."""


@keras.saving.register_keras_serializable("fewshot_tf")
class FewShotModel(Learner):
    """Every method. Call it on an `Episode` of pictures, or of features from `embed`.

    Args:
        spec: the method's options; a `Config` will do.
        shape: the episodes that it is trained on. Only the printed gate is tied to their size.
    """

    def __init__(self, spec: MethodSpec, shape: EpisodeShape | None = None) -> None:
        super().__init__(name="fewshot")
        self.spec = spec = MethodSpec(
            **{f.name: getattr(spec, f.name) for f in dataclasses.fields(MethodSpec)}
        )
        self.episode_shape = shape or EpisodeShape(views=spec.views)
        self.backbone = make_backbone(spec.backbone, spec.ink, spec.pooling)
        self.gate = self.attention = None
        if spec.gate != "none":
            self.gate = EpisodeGate(
                spec.gate == "order-free", spec.gate_input == "all", spec.gate_activation, name="gate"
            )
        if spec.attention != "none":
            self.attention = EpisodeAttention(
                across_views=spec.attention == "cross",
                keys=spec.attention_keys,
                targets=spec.attention_targets,
                block=spec.attention_block,
                merge=spec.attention_merge,
                attention_dropout=spec.attention_dropout,
                output_dropout=spec.dropout,
                name="attention",
            )
        self.head = make_head(spec.head, spec.temperature)
        self.build()

    def build(self, input_shape: Any = None) -> None:
        if self.built:
            return
        one_picture = (1, self.spec.size, self.spec.size, 3)
        self.backbone.build(one_picture)
        self.dim: int = self.embed(tf.zeros(one_picture)).shape[-1]
        support, query = ((None, None, n) for n in (self.episode_shape.supports, self.episode_shape.queries))
        shapes = Episode((*support, self.dim), (*support, None), support, (*query, self.dim), query)
        for layer in self._episode_layers():
            layer.build(shapes)

    @property
    def transductive(self) -> bool:
        """A query's prediction may depend on the other queries."""
        return any(layer.transductive for layer in self._episode_layers())

    @property
    def order_sensitive(self) -> bool:
        """A prediction may depend on where items stand in the episode."""
        return any(layer.order_sensitive for layer in self._episode_layers())

    @property
    def fixed_size(self) -> bool:
        """It takes only as many supports (and, if it reads them, queries) as `episode_shape` has."""
        return any(layer.fixed_size for layer in self._episode_layers())

    @property
    def framing(self) -> Framing:
        """How a picture of any shape becomes this model's input."""
        return self.spec.framing

    @property
    def fixed_counts(self) -> dict[str, int]:
        """How many "support pictures" and "queries" a task must have; no entry where any number will do."""
        shape = self.episode_shape
        counts = {"support pictures": shape.supports} if self.fixed_size else {}
        return counts | ({"queries": shape.queries} if counts and self.spec.gate_input == "all" else {})

    def embed(self, pictures: tf.Tensor, training: bool = False, seed: tf.Tensor | None = None) -> tf.Tensor:
        """Pictures `[count, size, size, 3]`, 0 to 255, to features `[count, dim]`."""
        maps = self.backbone(pictures, training=training, seed=seed)
        if self.spec.features == "map":
            return tf.reshape(maps, [-1, maps.shape[1:].num_elements()])
        if training or not self.spec.mirror:
            return self.backbone.pool(maps)
        return (self.backbone.pool(maps) + self.backbone.pool(self.backbone(tf.reverse(pictures, [2])))) / 2

    def call(self, episode: Episode, training: bool = False) -> Prediction:
        seed = tf.random.uniform([2], 0, 2**31, tf.int64) if training else None
        return self._forward(episode, seed)[1]

    @property
    def logged(self) -> list[str]:
        extra = {"consistency": self.spec.consistency != "none", "contrastive": self.spec.contrastive_weight}
        return ["loss", "accuracy", "classification", *(name for name, used in extra.items() if used)]

    def measure(self, inputs: Episode, labels: tf.Tensor, seed: tf.Tensor | None) -> dict[str, tf.Tensor]:
        """MELR Eq. 10, for each task."""
        spec = self.spec
        forward_seed, contrastive_seed = split_seed(seed, 2)
        gated, (logits, adapted, _) = self._forward(inputs, forward_seed)
        correct = tf.cast(tf.argmax(logits, -1, labels.dtype) == labels, tf.float32)
        measured = {
            "accuracy": tf.reduce_mean(geometry.masked_mean(correct, inputs.query_mask), axis=1),
            "classification": tf.reduce_mean(self.head.classification_loss(adapted, logits, labels), axis=1),
        }
        loss = measured["classification"]
        if spec.consistency != "none":
            measured["consistency"] = consistency_loss(
                self.head, adapted, labels, spec.consistency, spec.consistency_temperature
            )
            loss += spec.consistency_weight * measured["consistency"]
        if spec.contrastive_weight and self.attention:
            measured["contrastive"] = contrastive_loss(
                self.attention, gated, labels, spec.contrastive_temperature, contrastive_seed
            )
            loss += spec.contrastive_weight * measured["contrastive"]
        return {"loss": loss, **measured}

    def get_config(self) -> dict[str, Any]:
        spec, shape = dataclasses.asdict(self.spec), dataclasses.asdict(self.episode_shape)
        return {"format": MODEL_FORMAT, "spec": spec, "shape": shape}

    @classmethod
    def from_config(cls, config: dict[str, Any]) -> "FewShotModel":
        return cls(MethodSpec(**config["spec"]), EpisodeShape(**config["shape"]))

    def _episode_layers(self) -> list[Any]:
        return [layer for layer in (self.gate, self.attention, self.head) if layer is not None]

    def _forward(self, episode: Episode, seed: tf.Tensor | None) -> tuple[Episode, Prediction]:
        """The attention block's input, which FEAT's loss needs, and the prediction."""
        backbone_seed, attention_seed = split_seed(seed, 2)
        if len(episode.support.shape) > 4:
            episode = self._embed_episode(episode, backbone_seed)
        if self.gate:
            episode, _ = self.gate(episode)
        adapted, weights = episode, episode.query[..., :0]
        if self.attention:
            adapted, weights = self.attention(episode, training=seed is not None, seed=attention_seed)
        return episode, Prediction(self.head(adapted), adapted, weights)

    def _embed_episode(self, episode: Episode, seed: tf.Tensor | None) -> Episode:
        # One pass, so that batch normalisation sees the whole step.
        pictures = tf.concat([episode.support, episode.query], axis=2)
        features = self.embed(tf.reshape(pictures, [-1, *pictures.shape[3:]]), seed is not None, seed)
        features = tf.reshape(features, tf.concat([tf.shape(pictures)[:3], [self.dim]], axis=0))
        features.set_shape([*pictures.shape[:3], self.dim])
        support, query = geometry.split_items(features, episode)
        return episode._replace(support=support, query=query)
