"""The one `train_step`. Pre-training and every episodic method supply only `compute_loss`."""

import os
import warnings
from collections.abc import Iterable, Mapping
from typing import Any

import keras
import numpy as np
import tensorflow as tf

from fewshot_tf.kernels.library import own_kernels
from fewshot_tf.layers.saveable import is_ours
from pipelines.errors import UserError

Group = tuple[keras.Optimizer, list[keras.Variable]]


class Learner(keras.Model):
    """A model with a `backbone`, whose subclasses write `parts`, `forward` and `compute_loss`."""

    backbone: keras.Layer

    def parts(self) -> Mapping[str, keras.Layer]:
        """Its layers, by the names under which their weights are stored."""
        raise NotImplementedError

    def forward(self, inputs: Any, seed: tf.Tensor | None) -> Any:
        """What `compute_loss` gets as `y_pred`. A seed means training, with its noise."""
        raise NotImplementedError

    def logged(self) -> Iterable[str]:
        """The names of the figures that it passes to `log`."""
        return ["accuracy"]

    @property
    def suits_own_kernels(self) -> bool:
        """No user's code handles the pictures, where it could ask for derivatives that the kernels lack."""
        readers = [part for part in self.parts().values() if getattr(part, "reads", "") == "pictures"]
        return all(is_ours(type(layer)) for layer in (self, self.backbone, *readers))

    def compile(
        self,
        optimizer: keras.Optimizer | str = "adam",
        loss: Any = None,
        *,
        backbone_optimizer: keras.Optimizer | str | None = None,
        weight_decay: float = 0.0,
        seed: int = 0,
        jit_compile: bool = False,
        **kwargs: Any,
    ) -> None:
        """Prepare for `fit`. Keras's other arguments, such as `metrics`, have their usual meaning.

        Args:
            optimizer: a Keras optimiser, or its name.
            loss: takes the place of the head's own, on the queries' labels and logits.
            backbone_optimizer: trains the backbone in `optimizer`'s place, for a second learning rate.
            weight_decay: is added to the gradient, as in PyTorch; Keras's own is decoupled.
            seed: with the step and the replica, fixes the dropout of this package's parts.
            jit_compile: compile the step with XLA, which helps on a GPU and hurts on a CPU.
        """
        if kwargs.get("loss_weights") is not None:
            raise UserError(
                "There is one output to weigh. Drop `loss_weights`; each extra loss has a `weight`."
            )
        if jit_compile and os.environ.get("NVIDIA_TF32_OVERRIDE") == "0":
            # That variable reaches only NVIDIA's libraries. XLA writes kernels of its own.
            tf.config.experimental.enable_tensor_float_32_execution(False)
        self.loss = loss
        super().compile(optimizer, loss, jit_compile=jit_compile, **{"auto_scale_loss": False, **kwargs})
        self._state = _TrainingState(
            keras.optimizers.get(backbone_optimizer), weight_decay, seed, ["loss", *self.logged()]
        )
        if self.built:
            self.build_optimizers()

    def get_compile_config(self) -> dict[str, Any]:
        if not self.compiled:
            return {}
        added = {name: getattr(self._state, name) for name in ("backbone_optimizer", "weight_decay", "seed")}
        return super().get_compile_config() | keras.saving.serialize_keras_object(added)

    def compile_from_config(self, config: dict[str, Any]) -> None:
        self.compile(**keras.saving.deserialize_keras_object(config))

    def build_optimizers(self) -> None:
        for optimizer, weights in self._groups():
            if not optimizer.built:
                optimizer.build(weights)

    @property
    def metrics(self) -> list[keras.Metric]:
        if not self.compiled:
            return []
        return [*self._state.means.values(), *(m for m in super().metrics if m.name != "loss")]

    @property
    def optimizer_variables(self) -> list[keras.Variable]:
        return [variable for optimizer, _ in self._groups() for variable in optimizer.variables]

    @property
    def learning_rates(self) -> list[float]:
        return [float(optimizer.learning_rate) for optimizer, _ in self._groups()]

    def train_step(self, data: tuple[Any, ...]) -> dict[str, tf.Tensor]:
        x, y, sample_weight = keras.utils.unpack_x_y_sample_weight(data)
        groups = self._groups()
        if not groups and self.built:
            warnings.warn("The model has no trainable weights.", stacklevel=1)
        replica = tf.distribute.get_replica_context()
        step = tf.cast((groups[0][0] if groups else self.optimizer).iterations, tf.int64)
        stream = step * replica.num_replicas_in_sync + tf.cast(replica.replica_id_in_sync_group, tf.int64)
        with tf.GradientTape() as tape:
            with own_kernels(self.suits_own_kernels):
                y_pred = self.forward(x, tf.stack([tf.constant(self._state.seed, tf.int64), stream]))
            loss = self.compute_loss(x, y, y_pred, sample_weight, training=True)
        groups = self._groups()  # the first call may have built it
        all_gradients = tape.gradient(loss, [weights for _, weights in groups])
        decay = self._state.weight_decay / replica.num_replicas_in_sync
        for (optimizer, weights), gradients in zip(groups, all_gradients, strict=True):
            if decay:
                gradients = [
                    g if g is None else g + decay * w for g, w in zip(gradients, weights, strict=True)
                ]
            optimizer.apply(gradients, weights)
        return self._logs(loss, x, y, y_pred, sample_weight)

    def test_step(self, data: tuple[Any, ...]) -> dict[str, tf.Tensor]:
        x, y, sample_weight = keras.utils.unpack_x_y_sample_weight(data)
        y_pred = self.forward(x, None)
        return self._logs(
            self.compute_loss(x, y, y_pred, sample_weight, training=False), x, y, y_pred, sample_weight
        )

    def log(self, name: str, values: tf.Tensor) -> None:
        """Add a figure of each task, or picture, to the running mean that `fit` shows."""
        if self.compiled:
            self._state.means[name].update_state(values)

    def regularisation(self) -> tf.Tensor:
        """This replica's share of the regularisers, and of what layers passed to `add_loss`."""
        losses = [tf.reduce_sum(tf.cast(loss, tf.float32)) for loss in self.losses]
        return tf.nn.scale_regularization_loss(tf.add_n(losses)) if losses else tf.zeros([])

    def named_weights(self) -> dict[str, keras.Variable]:
        """The weights by their stored names, such as `backbone/block1/kernel`.

        Those of a user's part are numbered, since Keras names its layers anew in each process. Its random
        generators' states are among them, so that its dropout resumes exactly too.
        """
        named = {}
        for slot, part in self.parts().items():
            has_stable_names = is_ours(type(part)) and not hasattr(part, "towers")  # which may be anyone's
            for number, weight in enumerate(part.variables):
                weight_name = weight.path.split(f"{part.name}/", 1)[-1] if has_stable_names else number
                named[f"{slot}/{weight_name}"] = weight
        return named

    def snapshot(self) -> dict[str, np.ndarray]:
        """A copy of the weights, by their stored names."""
        return {name: weight.numpy() for name, weight in self.named_weights().items()}

    def restore(self, snapshot: dict[str, np.ndarray]) -> None:
        """Take the weights of a `snapshot`."""
        for name, weight in self.named_weights().items():
            weight.assign(snapshot[name])

    def _groups(self) -> list[Group]:
        second = self._state.backbone_optimizer
        in_backbone = {id(weight) for weight in self.backbone.weights} if second else set()
        groups = [
            (self.optimizer, [w for w in self.trainable_weights if id(w) not in in_backbone]),
            (second, [w for w in self.trainable_weights if id(w) in in_backbone]),
        ]
        return [group for group in groups if group[1]]

    def _logs(self, loss: tf.Tensor, x: Any, *rest: Any) -> dict[str, tf.Tensor]:
        entries = tf.shape(tf.nest.flatten(x)[0])[0]
        self._state.means["loss"].update_state(loss * self.distribute_strategy.num_replicas_in_sync, entries)
        logs = self.compute_metrics(x, *rest)
        # Keras averages several workers' logs along a first axis, so there they need one.
        if isinstance(self.distribute_strategy, tf.distribute.MultiWorkerMirroredStrategy):
            return {name: tf.reshape(value, [1]) for name, value in logs.items()}
        return logs

    def _maybe_symbolic_build(self, *_: Any, **__: Any) -> None:
        """Keras would average a batch across workers to build from, and fail."""


class _TrainingState:
    """What `compile` adds. A plain object, so that Keras saves none of it with the weights."""

    def __init__(
        self, backbone_optimizer: keras.Optimizer | None, weight_decay: float, seed: int, logged: list[str]
    ) -> None:
        self.backbone_optimizer, self.weight_decay, self.seed = backbone_optimizer, weight_decay, seed
        self.means = {name: keras.metrics.Mean(name=name) for name in logged}
