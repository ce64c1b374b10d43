"""What the model's loss and metrics read: a traced forward pass, and the queries' labels and weights."""

from typing import Any, NamedTuple

import keras
import tensorflow as tf

from fewshot_tf.layers import geometry
from pipelines.episode import Episode
from pipelines.errors import UserError


class Trace(NamedTuple):
    """A forward pass, with all that a loss may need of it."""

    logits: tf.Tensor
    adapted: Episode
    adapter_inputs: tuple[Episode, ...]
    loss_seed: tf.Tensor | None


def as_labels(y: Any) -> tf.Tensor:
    """int32 `[tasks, views, queries]`."""
    if y is None or len(y.shape) != 3:
        raise UserError("Give the queries' labels beside each episode, as numbers `[tasks, views, queries]`.")
    return tf.cast(y, tf.int32)


def query_weights(sample_weight: Any, mask: tf.Tensor) -> tf.Tensor:
    """A weight for each query, from those of the tasks, the views or the queries."""
    weights = tf.cast(1.0 if sample_weight is None else sample_weight, tf.float32)
    while len(weights.shape) < 3:
        weights = weights[..., None]
    return weights * tf.ones_like(mask)


def real_queries(mask: tf.Tensor, *values: tf.Tensor) -> list[tf.Tensor]:
    """A row for each query that is no padding."""
    return [tf.boolean_mask(value, mask > 0) for value in values]


def keras_loss(loss: Any, labels: tf.Tensor, logits: tf.Tensor, weights: tf.Tensor) -> tf.Tensor:
    """This replica's share. Keras's own losses get one-hot labels, or probabilities, if they expect them."""
    loss = keras.losses.get(loss)
    is_function = not isinstance(loss, keras.losses.Loss)
    if loss.__module__.startswith("keras."):
        name = (loss.__name__ if is_function else type(loss).__name__).lower()
        labels = labels if "sparse" in name else geometry.one_hot_like(labels, logits)
        logits = logits if getattr(loss, "from_logits", False) else tf.nn.softmax(logits)
    if is_function:
        return tf.nn.scale_regularization_loss(tf.reduce_mean(loss(labels, logits) * weights))
    return loss(labels, logits, weights)
