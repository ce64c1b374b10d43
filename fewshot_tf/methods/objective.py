"""What an episodic model minimises: the classification loss and the extra ones, as in MELR Eq. 10."""

from typing import TYPE_CHECKING, Any, NamedTuple

import keras
import tensorflow as tf

from fewshot_tf.layers import geometry
from fewshot_tf.layers.noise import seed_stream
from fewshot_tf.layers.part import as_floats, call_with, plain_names, takes
from pipelines.episode import Episode
from pipelines.errors import UserError

if TYPE_CHECKING:
    from fewshot_tf.methods.model import FewShotModel


class Trace(NamedTuple):
    """A forward pass, with all that a loss may need of it."""

    logits: tf.Tensor
    adapted: Episode
    adapter_inputs: tuple[Episode, ...]
    loss_seed: tf.Tensor | None


def total_loss(
    model: "FewShotModel", episode: Episode, y: Any, output: Any, sample_weight: Any, training: bool
) -> tf.Tensor:
    """This replica's share of the mean over the tasks; the replicas' gradients are summed."""
    regularisation = model.regularisation()  # first, since calling a part again clears what it added
    if not isinstance(output, Trace):
        needs_inputs = any(takes(loss, "adapter_inputs") for loss in model.extra_losses)
        episode = tf.nest.map_structure(tf.convert_to_tensor, as_floats(episode))
        inputs = model.trace(episode, None).adapter_inputs if needs_inputs else ()
        output = Trace(output.logits, output.adapted, inputs, None)
    labels, mask = as_labels(y), output.adapted.query_mask
    weights = query_weights(sample_weight, mask)
    if loss := model.compiled and model.loss:
        share = _compiled_loss(loss, *real_queries(mask, labels, output.logits, weights))
        per_task = share * model.distribute_strategy.num_replicas_in_sync
        per_task *= tf.ones_like(mask[:, 0, 0])
    else:
        per_task = tf.reduce_mean(
            model.head.classification_loss(output.adapted, output.logits, labels, weights), 1
        )
    model.log("classification", per_task)
    task_weights = tf.reduce_mean(geometry.masked_mean(weights, mask), axis=1)
    values = extra_losses(model, output, labels, training)
    for name, loss, value in zip(plain_names(model.extra_losses), model.extra_losses, values, strict=True):
        model.log(name, value)
        per_task += loss.weight * task_weights * value
    return tf.nn.compute_average_loss(per_task) + regularisation


def extra_losses(model: "FewShotModel", trace: Trace, labels: tf.Tensor, training: bool) -> list[tf.Tensor]:
    """Each extra loss, unweighted: `[tasks]`."""
    seeds = seed_stream(trace.loss_seed)
    offered = {"logits": trace.logits, "head": model.head, "training": training}
    offered |= {"adapters": tuple(model.adapters), "adapter_inputs": trace.adapter_inputs}
    return [
        call_with(loss, trace.adapted, labels, seed=next(seeds) if takes(loss, "seed") else None, **offered)
        for loss in model.extra_losses
    ]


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


def _compiled_loss(loss: Any, labels: tf.Tensor, logits: tf.Tensor, weights: tf.Tensor) -> tf.Tensor:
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
