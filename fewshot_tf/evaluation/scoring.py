"""Accuracy over many episodes, scored as batched tensors."""

from collections.abc import Callable, Iterable
from typing import Any

import numpy as np
import tensorflow as tf

from fewshot_tf.config.defaults import distance_temperature
from fewshot_tf.heads import HEADS, head_class
from fewshot_tf.heads.head import Head
from fewshot_tf.kernels.library import own_kernels
from fewshot_tf.methods.model import FewShotModel
from pipelines.episode import Draw, Episode, EpisodeShape, Table, of_any_size
from pipelines.mixture import AnySampler

Predict = Callable[[Episode], Any]
"""From an `Episode` to logits, `[tasks, views, queries, way]`."""

VALUES_PER_BATCH = 2_000_000
GRAPHS_OF_KNOWN_SIZE = 2


def compiled(function: Callable[..., Any]) -> Callable[..., Any]:
    """A function of an `Episode` and perhaps its labels, as a graph for any number of tasks.

    A graph of known sizes is quicker, so the first few sizes get their own. All later ones share one.
    """
    graphs: dict[Any, Callable[..., Any]] = {}

    def run(episode: Episode, *labels: np.ndarray) -> Any:
        shapes = Episode(*((None, *part.shape[1:]) for part in episode))
        if shapes not in graphs and len(graphs) >= GRAPHS_OF_KNOWN_SIZE:
            shapes = of_any_size(shapes)
        if shapes not in graphs:
            specs = [tf.TensorSpec(shape, part.dtype) for shape, part in zip(shapes, episode, strict=True)]
            label_specs = [tf.TensorSpec(shapes.query_mask, array.dtype) for array in labels]
            graphs[shapes] = tf.function(function, [Episode(*specs), *label_specs], autograph=False)
        return tf.nest.map_structure(np.asarray, graphs[shapes](episode, *labels))

    return run


def model_predictor(model: FewShotModel) -> Predict:
    def logits(episode: Episode) -> tf.Tensor:
        with own_kernels(model.suits_own_kernels):
            return model(episode).logits

    return _checked(model.head, compiled(logits))


def head_predictor(name: str, model: FewShotModel, shot: int) -> Predict:
    """A head that needs no training, on the backbone's own vectors."""
    temperature = HEADS[name].temperature or distance_temperature(model.backbone_name, shot)
    return centred_predictor(head_class(name)(temperature), model.head.centre.numpy())


def centred_predictor(head: Head, centre: np.ndarray) -> Predict:
    head.build(Episode((None, None, None, len(centre)), None, None, None, None))
    head.centre.assign(centre)
    return _checked(head, compiled(lambda episode: head(episode)))


def _checked(head: Head, predict: Predict) -> Predict:
    def checked(episode: Episode) -> Any:
        head.check(episode)
        return predict(episode)

    return checked


def tasks_per_batch(shape: EpisodeShape, item_values: int) -> int:
    """As many tasks as keep a batch, and the matrices between its items, to a few megabytes."""
    items = shape.supports + shape.queries
    return max(1, VALUES_PER_BATCH // (shape.views * items * max(item_values, items)))


def batch_for(table: Table, sampler: AnySampler) -> int:
    """`tasks_per_batch` for the sampler's episodes of this table's items."""
    any_number = sampler.draw(0, 1).support[0, 0, :1]
    return tasks_per_batch(sampler.shape, table.read(any_number).size)


def predicted_labels(predict: Predict, table: Table, draw: Draw) -> np.ndarray:
    return np.asarray(predict(draw.load(table))).argmax(axis=-1)


def accuracies(predict: Predict, table: Table, draws: Iterable[Draw]) -> np.ndarray:
    """Each task's accuracy, in per cent."""
    hits = (predicted_labels(predict, table, draw) == draw.query_labels for draw in draws)
    return 100 * np.concatenate([hit.mean(axis=(1, 2)) for hit in hits])


def sampled_accuracies(predict: Predict, table: Table, sampler: AnySampler, episodes: int) -> np.ndarray:
    """`accuracies` on the sampler's first episodes."""
    return accuracies(predict, table, sampler.batches(episodes, batch_for(table, sampler)))
