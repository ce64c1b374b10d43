"""The one episodic model: `logits = head(adapters(pooling(backbone(episode))))`."""

import dataclasses
import math
from collections.abc import Sequence
from typing import Any, NamedTuple, Protocol

import keras
import tensorflow as tf

from fewshot_tf.heads.head import Head
from fewshot_tf.heads.prototypes import Prototypes
from fewshot_tf.layers import geometry
from fewshot_tf.layers.noise import seed_stream, split_seed, training_seed
from fewshot_tf.layers.part import as_floats, call_with, plain_names, takes
from fewshot_tf.layers.saveable import is_ours
from fewshot_tf.losses.episode_loss import EpisodeLoss
from fewshot_tf.methods import model_config, objective
from fewshot_tf.methods.centring import CentreKeeper, first_episodes
from fewshot_tf.methods.embedding import Embedding, flattened
from fewshot_tf.methods.learner import Learner
from fewshot_tf.methods.migrations import migrated
from fewshot_tf.methods.options import MODEL_OPTIONS
from pipelines.episode import Episode, EpisodeShape
from pipelines.errors import UserError, one_of
from pipelines.framing import UNMEASURED, Framing, Tones

FORMS = ("pictures", "maps", "vectors")


class ModelSettings(Protocol):
    """What the model asks of a `Config`."""

    def model_arguments(self) -> dict[str, Any]: ...


class EpisodeOutput(NamedTuple):
    logits: Any
    """`[tasks, views, queries, way]`"""
    adapted: Episode
    """The features that the head saw."""
    attention: Any
    """`[tasks, views, targets, keys]`, with no keys if no adapter attends."""


@keras.saving.register_keras_serializable("fewshot_tf")
class FewShotModel(Learner):
    """A few-shot method, made of Keras parts. Call it on an `Episode` of pictures, or of features.

    Args:
        spec: a `Config`, which makes the parts. It takes the place of all the keyword arguments.
        shape: the episodes that it is trained on. Only a part of `fixed_size` is tied to their size.
        backbone: any Keras model or layer from pictures, 0 to 255, to maps or vectors.
        adapters: layers that change the episode's features, in order.
        head: turns the features into logits; by default `Prototypes`.
        extra_losses: `EpisodeLoss`es, which are added to the head's own.
        pooling: "average"; "max"; "own", the backbone's `pool` if it has one, and else an average;
            "rms", the root of each channel's mean square; "bilinear", the root of the mean product of each
            two channels; or, on Conv4, "bilinear-fine", the same of both the last block's input and its
            unpooled output.
        features: "pooled", or "map" to keep all of a map as one vector.
        mirror: outside training, average each picture's vector with its mirror image's.
        zooms: outside training, also average with this many central crops, each a fifth closer.
        size: the side of the pictures. Without it, the model is built at its first call.
        crop: the share of a picture's short side that is kept when it is served.
        tones: the range of values by which deep pictures are read when it is served. `train` measures it.
        backbone_name: what reports and messages call the backbone.
        name: the Keras model's.

    A call returns `logits`, `[tasks, views, queries, way]`; the `adapted` episode, which the head saw; and
    the `attention` weights of the first adapter that has any.

    Examples:
        >>> model = fs.FewShotModel(backbone=fs.backbones.Conv4(), head=fs.heads.Prototypes())
        >>> dark, light = np.zeros((2, 16, 16, 3)) + [[[[20]]], [[[220]]]]
        >>> episode = fs.Episode.from_arrays([dark, light], ["dark", "light"], [light])
        >>> np.argmax(model(episode).logits, axis=-1)
        array([[[1]]])
    """

    def __init__(
        self,
        spec: ModelSettings | None = None,
        shape: EpisodeShape | None = None,
        *,
        name: str = "fewshot",
        **parts: Any,
    ) -> None:
        super().__init__(name=name, dtype="float32")
        self.episode_shape = shape
        self.trained_classes: dict[str, str] = {}
        """What `train` has trained its weights on, so that a run that starts from them knows too."""
        if spec is None:
            self._assemble(**parts)
        elif parts or not hasattr(spec, "model_arguments"):
            raise UserError(
                "Give either a Config or the parts, by keyword, as in `FewShotModel(backbone=…)`."
            )
        else:
            self._assemble(**spec.model_arguments())

    def _assemble(
        self,
        backbone: keras.Layer | None = None,
        adapters: Sequence[keras.Layer] = (),
        head: Head | None = None,
        extra_losses: Sequence[EpisodeLoss] = (),
        pooling: str = "own",
        features: str = "pooled",
        mirror: bool = False,
        size: int | None = None,
        crop: float = 1.0,
        zooms: int = 0,
        backbone_name: str = "",
        tones: Tones = UNMEASURED,
    ) -> None:
        head = Prototypes() if head is None else head
        _refuse_misfits(backbone, adapters, head, extra_losses)
        self.backbone = backbone
        self.backbone_name = backbone_name
        self.adapters = list(adapters)
        self.head = head
        self.extra_losses = list(extra_losses)
        self.embedding = Embedding(backbone, pooling, features, mirror, zooms)
        if (mirror or zooms) and self.reads == "maps":
            raise UserError(
                "`mirror` and `zooms` average pooled features, and this method reads maps. Drop them."
            )
        self.size, self.crop = size, crop
        self.tones = tones
        if size:
            self.build()

    @property
    def attention(self) -> Any:
        """The first adapter that has `attention_weights`, or None."""
        return next((part for part in self.adapters if hasattr(part, "attention_weights")), None)

    @property
    def gate(self) -> Any:
        """The adapter named "gate", or None."""
        return next((part for part in self.adapters if part.name == "gate"), None)

    @property
    def reads(self) -> str:
        """What its first part takes from each item: "vectors", "maps" or "pictures"."""
        return _reads([*self.adapters, self.head][0])

    @property
    def transductive(self) -> bool:
        """A query's prediction may depend on the other queries."""
        return bool(self._declaring("transductive"))

    @property
    def order_sensitive(self) -> bool:
        """A prediction may depend on where items stand in the episode."""
        return bool(self._declaring("order_sensitive"))

    @property
    def fixed_size(self) -> bool:
        """It takes only as many supports (and, if it reads them, queries) as `episode_shape` has."""
        return bool(self._declaring("fixed_size"))

    @property
    def fixed_counts(self) -> dict[str, int]:
        """How many "support pictures" and "queries" a task must have; no entry where any number will do."""
        shape, fixed = self.episode_shape or EpisodeShape(), self._declaring("fixed_size")
        counts = {"support pictures": shape.supports} if fixed else {}
        reads_queries = any(getattr(part, "transductive", False) for part in fixed)
        return counts | ({"queries": shape.queries} if reads_queries else {})

    @property
    def framing(self) -> Framing:
        """How a picture of any shape becomes this model's input."""
        if not self.size:
            raise UserError("The model has seen no picture yet. Pass `size`, or call it on pictures first.")
        backbone_framing = getattr(self.backbone, "framing", None)
        if isinstance(backbone_framing, Framing):
            return backbone_framing.with_tones(self.tones)
        return Framing(self.size, self.crop, tones=self.tones)

    def parts(self) -> dict[str, keras.Layer]:
        after_backbone = [*self.adapters, *self.extra_losses]
        named = dict(zip(plain_names(after_backbone), after_backbone, strict=True))
        if not named.keys().isdisjoint(("backbone", "head")):
            raise UserError('No adapter or loss may be named "backbone" or "head". Give it another `name`.')
        return {"backbone": self.backbone, **named, "head": self.head}

    def build(self, episode_shape: Any = None) -> None:
        if hasattr(self, "dim"):
            return
        if isinstance(episode_shape, Episode):
            self.size = self.size or (episode_shape.support[3] if len(episode_shape.support) == 6 else None)
            self.episode_shape = self.episode_shape or _counts(episode_shape)
        views = 2 if any(getattr(part, "needs_pairs", False) for part in self.parts().values()) else 1
        shape = self.episode_shape = self.episode_shape or EpisodeShape(views=views)
        with tf.init_scope():
            maps = self.embedding.maps(tf.zeros([1, *self.framing.shape, 3]))
            self.dim: int = self.embedding.vectors_of(maps).shape[-1]
            shapes = {"pictures": (self.size, self.size, 3), "maps": maps.shape[1:], "vectors": (self.dim,)}
            self._item_shape = tf.TensorShape(shapes[self.reads])
            self.head.add_centre(self.dim)
            # A blank episode builds every part, even one that leaves its own layers to their first call.
            blank = _blank_episode(shape, self.encoded_dim)
            if self.head.uses_centre and is_ours(type(self.head)) and len(self.parts()) == 2:
                self.head.build(Episode(*(part.shape for part in blank)))  # some take long to run
            else:
                blank_labels = tf.zeros_like(blank.query_mask, tf.int32)
                self._extra_loss_values(self.trace(blank, None), blank_labels, training=False)

    @property
    def encoded_dim(self) -> int:
        """The length of a row from `encode`."""
        return math.prod(self._item_shape)

    def embed(self, pictures: tf.Tensor, training: bool = False, seed: tf.Tensor | None = None) -> tf.Tensor:
        """Pictures `[count, size, size, 3]`, 0 to 255, to the backbone's vectors, `[count, dim]`."""
        return self.embedding.vectors(tf.convert_to_tensor(pictures), training, seed)

    def encode(self, pictures: tf.Tensor, training: bool = False, seed: tf.Tensor | None = None) -> tf.Tensor:
        """Pictures to rows that can stand for them in an episode: `embed`'s, unless it `reads` more."""
        if self.reads == "vectors":
            return self.embed(pictures, training, seed)
        pictures = tf.cast(pictures, tf.float32)
        return flattened(self.embedding.maps(pictures, training, seed) if self.reads == "maps" else pictures)

    def __call__(self, episode: Episode, *args: Any, **kwargs: Any) -> Any:
        return super().__call__(as_floats(episode), *args, **kwargs)

    def call(
        self, episode: Episode, training: bool = False, seed: tf.Tensor | None = None, traced: bool = False
    ) -> Any:
        trace = self.trace(episode, training_seed(training, seed))
        if traced:
            return trace
        weights = trace.adapted.query_mask[..., None][..., :0]
        attention = self.attention
        if attention:
            weights = attention.attention_weights(trace.adapter_inputs[self.adapters.index(attention)])
        return EpisodeOutput(trace.logits, trace.adapted, weights)

    def forward(self, inputs: Episode, seed: tf.Tensor | None) -> objective.Trace:
        # Through `__call__`, which builds the model and clears the last step's `add_loss` terms.
        return self(inputs, training=seed is not None, seed=seed, traced=True)

    def trace(self, episode: Episode, seed: tf.Tensor | None) -> objective.Trace:
        """The logits, with each part's input. A seed means training."""
        training = seed is not None
        forward_seed, loss_seed = split_seed(seed, 2)
        backbone_seed, parts_seed = split_seed(forward_seed, 2)
        if len(episode.support.shape) > 4:  # in one pass, so that batch normalisation sees the whole step
            episode = geometry.with_items(episode, lambda items: self.encode(items, training, backbone_seed))
        if self.reads != "vectors":
            episode = geometry.with_items(episode, lambda rows: tf.reshape(rows, [-1, *self._item_shape]))
        seeds = seed_stream(parts_seed)
        inputs = []
        result = episode
        for part in [*self.adapters, self.head]:
            if _reads(part) == "vectors" and len(result.support.shape) > 4:
                result = geometry.with_items(result, self.embedding.vectors_of)
            inputs.append(result)
            part_seed = next(seeds) if takes(part, "seed") else None
            result = call_with(part, result, training=training, seed=part_seed, embedding=self.embedding)
        return objective.Trace(result, inputs[-1], tuple(inputs[:-1]), loss_seed)

    def logged(self) -> list[str]:
        return ["accuracy", "classification", *plain_names(self.extra_losses)]

    def compute_loss(
        self, x: Episode, y: Any, y_pred: Any, sample_weight: Any = None, training: bool = True
    ) -> tf.Tensor:
        """MELR Eq. 10: the head's loss, or `compile`'s, with the extra losses and the regularisers.

        It is this replica's share of the mean over the tasks; the replicas' gradients are summed.
        """
        regularisation = self.regularisation()  # first, since calling a part again clears what it added
        trace = y_pred if isinstance(y_pred, objective.Trace) else self._trace_behind(x, y_pred)
        labels = objective.as_labels(y)
        mask = trace.adapted.query_mask
        weights = objective.query_weights(sample_weight, mask)

        task_losses = self._classification_losses(trace, labels, weights)
        self.log("classification", task_losses)
        task_weights = tf.reduce_mean(geometry.masked_mean(weights, mask), axis=1)
        values = self._extra_loss_values(trace, labels, training)
        for name, loss, value in zip(plain_names(self.extra_losses), self.extra_losses, values, strict=True):
            self.log(name, value)
            task_losses += loss.weight * task_weights * value
        return tf.nn.compute_average_loss(task_losses) + regularisation

    def _trace_behind(self, episode: Episode, output: EpisodeOutput) -> objective.Trace:
        """For a caller who passes `compute_loss` the result of a plain call."""
        adapter_inputs: tuple[Episode, ...] = ()
        if any(takes(loss, "adapter_inputs") for loss in self.extra_losses):
            episode = tf.nest.map_structure(tf.convert_to_tensor, as_floats(episode))
            adapter_inputs = self.trace(episode, None).adapter_inputs
        return objective.Trace(output.logits, output.adapted, adapter_inputs, None)

    def _classification_losses(
        self, trace: objective.Trace, labels: tf.Tensor, weights: tf.Tensor
    ) -> tf.Tensor:
        """`[tasks]`"""
        if not (self.compiled and self.loss):
            return tf.reduce_mean(
                self.head.classification_loss(trace.adapted, trace.logits, labels, weights), 1
            )
        mask = trace.adapted.query_mask
        share = objective.keras_loss(self.loss, *objective.real_queries(mask, labels, trace.logits, weights))
        return share * self.distribute_strategy.num_replicas_in_sync * tf.ones_like(mask[:, 0, 0])

    def _extra_loss_values(
        self, trace: objective.Trace, labels: tf.Tensor, training: bool
    ) -> list[tf.Tensor]:
        """Each extra loss, unweighted: `[tasks]`."""
        seeds = seed_stream(trace.loss_seed)
        offered = {
            "logits": trace.logits,
            "head": self.head,
            "adapters": tuple(self.adapters),
            "adapter_inputs": trace.adapter_inputs,
            "training": training,
        }
        values = []
        for loss in self.extra_losses:
            seed = next(seeds) if takes(loss, "seed") else None
            values.append(call_with(loss, trace.adapted, labels, seed=seed, **offered))
        return values

    def compute_metrics(self, x: Episode, y: Any, y_pred: Any, sample_weight: Any = None) -> dict[str, Any]:
        """`compile`'s metrics see the real queries' labels, `[queries]`, and logits, `[queries, way]`."""
        labels, logits, mask = objective.as_labels(y), y_pred.logits, y_pred.adapted.query_mask
        correct = tf.cast(tf.argmax(logits, -1, labels.dtype) == labels, tf.float32)
        self.log("accuracy", tf.reduce_mean(geometry.masked_mean(correct, mask), axis=1))
        rows = objective.real_queries(mask, labels, logits, objective.query_weights(sample_weight, mask))
        return super().compute_metrics(x, *rows)

    def fit(self, x: Any = None, *args: Any, callbacks: Any = None, **kwargs: Any) -> Any:
        """Keras's `fit`, on `(Episode, query labels)`. It also keeps the head calibrated."""
        x, episodes = first_episodes(x, args[0] if args else kwargs.get("y"))
        if episodes and not self.built:
            with self.distribute_strategy.scope():
                self.build(Episode(*(tuple(part.shape) for part in episodes[0][0])))
                if self.compiled:
                    self.build_optimizers()
        if isinstance(x, tf.data.Dataset):
            kwargs.setdefault("shuffle", False)  # or Keras warns that it cannot
        keeper = CentreKeeper(episodes)
        if isinstance(callbacks, keras.callbacks.CallbackList):
            callbacks = callbacks.callbacks
        return super().fit(x, *args, callbacks=[keeper, *(callbacks or ())], **kwargs)

    def get_config(self) -> dict[str, Any]:
        options = {name: getattr(self.embedding, name) for name in MODEL_OPTIONS}
        options |= {"size": self.size, "crop": self.crop, "backbone_name": self.backbone_name}
        return {
            "format": model_config.MODEL_FORMAT,
            "name": self.name,
            "tones": self.tones.to_json(),
            "shape": self.episode_shape and dataclasses.asdict(self.episode_shape),
            "options": options,
            "trained_classes": [list(entry) for entry in self.trained_classes.items()],
            "parts": model_config.serialized(self.backbone, self.adapters, self.head, self.extra_losses),
        }

    @classmethod
    def from_config(cls, config: dict[str, Any]) -> "FewShotModel":
        config = migrated(config)
        shape = config["shape"] and EpisodeShape(**config["shape"])
        parts = model_config.deserialized(config["parts"])
        tones = Tones.from_json(config.get("tones"))
        model = cls(shape=shape, name=config["name"], tones=tones, **parts, **config["options"])
        model.trained_classes = dict(config.get("trained_classes", []))
        return model

    def get_build_config(self) -> None:
        """The size is among the options, so `from_config` builds it."""

    def build_from_config(self, config: Any) -> None:
        """`from_config` has built it already."""

    def _declaring(self, trait: str) -> list[keras.Layer]:
        return [part for part in [*self.adapters, self.head] if getattr(part, trait, False)]


def _reads(part: keras.Layer) -> str:
    return getattr(part, "reads", "vectors")


def _refuse_misfits(backbone: Any, adapters: Sequence[Any], head: Any, extra_losses: Sequence[Any]) -> None:
    kinds = [
        ("The backbone must be a Keras model or layer", [backbone], keras.Layer),
        ("Each adapter must be a Keras layer, such as a fewshot_tf.layers.Adapter", adapters, keras.Layer),
        ("The head must be a fewshot_tf.heads.Head", [head], Head),
        ("Each extra loss must be a fewshot_tf.losses.EpisodeLoss", extra_losses, EpisodeLoss),
    ]
    for rule, parts, kind in kinds:
        for part in parts:
            if not isinstance(part, kind):
                raise UserError(f"{rule}, not {part!r}.")
    forms = [one_of("form", _reads(part), FORMS) for part in [*adapters, head]]
    if forms != sorted(forms, key=FORMS.index) or (adapters and "pictures" in forms):
        raise UserError(
            f"The parts read {', then '.join(forms)}. Put those that read maps first, and give a head that "
            "reads pictures no adapters."
        )


def _counts(shapes: Episode) -> EpisodeShape | None:
    """The counts of episodes of these shapes, if they are known and the same for each class."""
    (_, views, supports, way), queries = shapes.support_labels, shapes.query_mask[2]
    if None in (views, supports, way, queries) or supports % way or queries % way:
        return None
    return EpisodeShape(way, supports // way, queries // way, views)


def _blank_episode(shape: EpisodeShape, dim: int) -> Episode:
    support, query = ((1, shape.views, count) for count in (shape.supports, shape.queries))
    labels = tf.broadcast_to(
        tf.one_hot(tf.range(shape.supports) % shape.way, shape.way), [*support, shape.way]
    )
    return Episode(
        tf.zeros([*support, dim]), labels, tf.ones(support), tf.zeros([*query, dim]), tf.ones(query)
    )
