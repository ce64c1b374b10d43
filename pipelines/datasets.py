"""The tf.data streams that training reads. Each element is a pure function of seed and step."""

import functools
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np
import tensorflow as tf

from pipelines import randomness
from pipelines.augment import augment
from pipelines.episode import Episode, Table, of_any_size
from pipelines.errors import UserError
from pipelines.mixture import AnySampler
from pipelines.random_crops import RandomCrops
from pipelines.records import Records

# What a stream's Python code raised, which TensorFlow passes on only as text.
_failures: list[UserError] = []


def episode_stream(
    table: Table, sampler: AnySampler, steps: range | None, tasks: int = 1, augmentation: str = "none"
) -> tf.data.Dataset:
    """`(Episode, query labels)` for each step, `tasks` tasks at a time. Without `steps` it has no end."""
    key = randomness.root_key(sampler.seed, "augment episodes")

    def load(step: int) -> tuple[Episode, np.ndarray]:
        draw = sampler.draw(step * tasks, tasks)
        episode = draw.load(_table_at(step, table, augmentation, key))
        return episode, np.maximum(draw.query_labels, 0).astype(np.int32)

    def augmented(episode: Episode, seed: tf.Tensor) -> Episode:
        support_seed, query_seed = tf.unstack(tf.random.split(seed))
        return episode._replace(
            support=augment(episode.support, augmentation, support_seed),
            query=augment(episode.query, augmentation, query_seed),
        )

    return _stream(load, augmented, steps, key, sampler.varies)


def classification_stream(
    records: Records, seed: int, steps: range, batch: int, augmentation: str = "none", size: int = 0
) -> tf.data.Dataset:
    """`(pictures, labels)` of the training classes, each picture once an epoch; `size` shrinks them."""
    key = randomness.root_key(seed, "augment batches")
    numbers = records.pictures_in("train")
    labels = np.searchsorted(records.classes_in("train"), records.labels[numbers]).astype(np.int32)

    @functools.lru_cache(maxsize=2)
    def order(epoch: int) -> np.ndarray:
        return randomness.permutation(randomness.root_key(seed, f"epoch {epoch}"), len(numbers))[0]

    def load(step: int) -> tuple[np.ndarray, np.ndarray]:
        places = (divmod(place, len(numbers)) for place in range(step * batch, (step + 1) * batch))
        chosen = np.array([order(epoch)[place] for epoch, place in places])
        return _table_at(step, records, augmentation, key, size).read(numbers[chosen]), labels[chosen]

    def augmented(pictures: tf.Tensor, step_seed: tf.Tensor) -> tf.Tensor:
        return augment(pictures, augmentation, step_seed, size)

    return _stream(load, augmented, steps, key)


@contextmanager
def plain_input_errors() -> Iterator[None]:
    """Give back a `UserError` that was raised inside a stream."""
    _failures.clear()
    try:
        yield
    except tf.errors.OpError as error:
        if _failures:
            raise _failures[0] from error
        raise


def _table_at(step: int, table: Table, augmentation: str, key: np.ndarray, size: int = 0) -> Table:
    """The paper's crop is made while reading, since whole pictures differ in shape."""
    if augmentation != "paper":
        return table
    return RandomCrops(table, randomness.fold(key, np.array([step])), size)


def _stream(
    load: Callable[[int], tuple[Any, np.ndarray]],
    augmented: Callable[[Any, tf.Tensor], Any],
    steps: range | None,
    key: np.ndarray,
    varies: bool = False,
) -> tf.data.Dataset:
    example = load(steps.start if steps else 0)
    arrays = tf.nest.flatten(example)
    shapes: list[Any] = [array.shape for array in arrays]
    if varies:  # one graph then takes them all
        episode_shapes = of_any_size(Episode(*shapes[:-1]))
        shapes = [*episode_shapes, episode_shapes.query_mask]

    def flat(step: np.ndarray) -> list[np.ndarray]:
        try:
            return tf.nest.flatten(load(int(step)))
        except UserError as error:
            _failures.append(error)
            raise

    def element(step: tf.Tensor) -> tuple[Any, tf.Tensor]:
        tensors = tf.numpy_function(flat, [step], [array.dtype for array in arrays])
        shaped = [tf.ensure_shape(tensor, shape) for tensor, shape in zip(tensors, shapes, strict=True)]
        inputs, labels = tf.nest.pack_sequence_as(example, shaped)
        return augmented(inputs, tf.stack([tf.constant(key.view(np.int64)[0]), step])), labels

    untraced = tf.autograph.experimental.do_not_convert(element)
    numbers = tf.data.Dataset.counter() if steps is None else tf.data.Dataset.range(steps.start, steps.stop)
    return numbers.map(untraced).prefetch(2)
