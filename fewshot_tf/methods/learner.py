"""The one `train_step`. Pre-training and every episodic method supply only their loss."""

from typing import Any

import keras
import numpy as np
import tensorflow as tf

from fewshot_tf.backbones.backbone import Backbone


class Learner(keras.Model):
    """A model with a `backbone`, whose subclasses write `logged` and `measure`."""

    backbone: Backbone

    @property
    def logged(self) -> list[str]:
        """The keys of `measure`; "loss" is the one that is minimised."""
        raise NotImplementedError

    def measure(self, inputs: Any, labels: tf.Tensor, seed: tf.Tensor | None) -> dict[str, tf.Tensor]:
        """Losses and accuracy for each entry of the batch. A seed means training, with its noise."""
        raise NotImplementedError

    def compile(
        self,
        optimizer: keras.Optimizer | str = "adam",
        *,
        backbone_optimizer: keras.Optimizer | None = None,
        weight_decay: float = 0.0,
        seed: int = 0,
        jit_compile: bool = False,
        **kwargs: Any,
    ) -> None:
        """Prepare for `fit`.

        Args:
            backbone_optimizer: trains the backbone in `optimizer`'s place, for a second learning rate.
            weight_decay: is added to the gradient, as in PyTorch; Keras's own is decoupled.
            seed: with the step and the replica, fixes every dropout mask.
        """
        super().compile(optimizer, jit_compile=jit_compile, auto_scale_loss=False, **kwargs)
        in_backbone = {id(weight) for weight in self.backbone.weights} if backbone_optimizer else set()
        groups = [
            (self.optimizer, [w for w in self.trainable_weights if id(w) not in in_backbone]),
            (backbone_optimizer, [w for w in self.trainable_weights if id(w) in in_backbone]),
        ]
        self._state = _TrainingState([group for group in groups if group[1]], self.logged, weight_decay, seed)

    @property
    def metrics(self) -> list[keras.Metric]:
        return list(self._state.means.values()) if self.compiled else []

    @property
    def optimizer_variables(self) -> list[keras.Variable]:
        return [variable for optimizer, _ in self._state.groups for variable in optimizer.variables]

    @property
    def learning_rates(self) -> list[float]:
        return [float(optimizer.learning_rate) for optimizer, _ in self._state.groups]

    def train_step(self, data: tuple[Any, tf.Tensor]) -> dict[str, tf.Tensor]:
        state, replica = self._state, tf.distribute.get_replica_context()
        step = tf.cast(state.groups[0][0].iterations, tf.int64)
        stream = step * replica.num_replicas_in_sync + tf.cast(replica.replica_id_in_sync_group, tf.int64)
        with tf.GradientTape() as tape:
            measured = self.measure(*data[:2], seed=tf.stack([tf.constant(state.seed, tf.int64), stream]))
            # The replicas' gradients are summed, so each takes its share of the global mean.
            loss = tf.nn.compute_average_loss(measured["loss"])
        all_gradients = tape.gradient(loss, [weights for _, weights in state.groups])
        decay = state.weight_decay / replica.num_replicas_in_sync
        for (optimizer, weights), gradients in zip(state.groups, all_gradients, strict=True):
            if decay:
                gradients = [g + decay * weight for g, weight in zip(gradients, weights, strict=True)]
            optimizer.apply(gradients, weights)
        return self._log(measured)

    def test_step(self, data: tuple[Any, tf.Tensor]) -> dict[str, tf.Tensor]:
        return self._log(self.measure(*data[:2], seed=None))

    def named_weights(self) -> dict[str, keras.Variable]:
        """The weights by their stored names, such as `backbone/block1/kernel`."""
        return {weight.path.removeprefix(f"{self.name}/"): weight for weight in self.weights}

    def snapshot(self) -> dict[str, np.ndarray]:
        return {name: weight.numpy() for name, weight in self.named_weights().items()}

    def restore(self, snapshot: dict[str, np.ndarray]) -> None:
        for name, weight in self.named_weights().items():
            weight.assign(snapshot[name])

    def _log(self, measured: dict[str, tf.Tensor]) -> dict[str, tf.Tensor]:
        for name, mean in self._state.means.items():
            mean.update_state(measured[name])
        # Keras averages several workers' logs along a first axis, so there they need one.
        in_cluster = isinstance(self.distribute_strategy, tf.distribute.MultiWorkerMirroredStrategy)
        return {name: tf.reshape(mean.result(), [1] * in_cluster) for name, mean in self._state.means.items()}

    def _maybe_symbolic_build(self, *_: Any, **__: Any) -> None:
        """All is built already. Keras would average a batch across workers to build from, and fail."""


class _TrainingState:
    """What `compile` adds. A plain object, so that Keras saves none of it with the weights."""

    def __init__(
        self,
        groups: list[tuple[keras.Optimizer, list[keras.Variable]]],
        logged: list[str],
        weight_decay: float,
        seed: int,
    ) -> None:
        self.groups, self.weight_decay, self.seed = groups, weight_decay, seed
        self.means = {name: keras.metrics.Mean(name=name) for name in logged}
        for optimizer, weights in groups:
            if not optimizer.built:
                optimizer.build(weights)
