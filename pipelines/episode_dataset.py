"""The public way to a tf.data stream of episodes."""

import dataclasses
import os
from typing import Any

import numpy as np
import tensorflow as tf

from pipelines.arrays import LabelledArrays
from pipelines.datasets import episode_stream
from pipelines.episode import AUGMENTATIONS, EpisodeShape
from pipelines.errors import UserError, one_of
from pipelines.preparation import open_records
from pipelines.sampler import Sampler, class_pool
from pipelines.sources import DataSpec


def episode_dataset(
    data: Any,
    labels: Any = None,
    *,
    size: int | None = None,
    way: int = 5,
    shot: int = 1,
    query: int = 15,
    views: int = 1,
    tasks: int = 1,
    split: str = "train",
    augment: str = "none",
    seed: int = 0,
    steps: int | None = None,
    split_seed: int = 0,
    drop_small_classes: bool = False,
) -> tf.data.Dataset:
    """Episodes for `FewShotModel.fit` and `evaluate`. Each is a pure function of the seed and its number.

    Args:
        data: anything that `train` takes as its data; or an array of pictures `[count, size, size, 3]`, 0 to
            255, or of features `[count, dim]`.
        labels: for an array, a number or a name for each row. `(array, labels)` as `data` will do too.
        size: the side of the pictures; by default the data's own.
        way: classes in an episode.
        shot: support pictures a class.
        query: queries a class. They come shuffled.
        views: episodes over the same classes in each task.
        tasks: tasks in a step, over all devices.
        split: "train", "val" or "test", as `train` divides the classes. Arrays give all their classes.
        augment: "none", "flip", "crop", "strong", "paper" or "shift".
        seed: fixes the episodes and their augmentation.
        steps: its length. Without it there is no end, and `fit` needs `steps_per_epoch`.
        split_seed: divides the classes of data that comes without a split.
        drop_small_classes: leave out classes with too few pictures for an episode.

    Returns:
        A `tf.data.Dataset` of `(Episode, query labels)`. The labels are int32 `[tasks, views, queries]`.

    Examples:
        >>> features, names = np.random.rand(12, 8), list("abc") * 4
        >>> episodes = fs.episode_dataset(features, names, way=3, shot=2, query=1, steps=10)
        >>> len(episodes), episodes.element_spec[0].support.shape
        (10, TensorShape([1, 1, 6, 8]))
    """
    counts = {"way": way - 1, "shot": shot, "query": query, "views": views, "tasks": tasks}
    too_few = [name for name, count in counts.items() if count < 1]
    if too_few:
        raise UserError(f"`{too_few[0]}` is too small: an episode needs two classes, and one of all else.")
    one_of("split", split, ("train", "val", "test"))
    one_of("augmentation", augment, AUGMENTATIONS)
    table: Any
    if isinstance(data, str | os.PathLike):
        if labels is not None:
            raise UserError(f"{data} brings its own labels. Drop `labels`.")
        framing = DataSpec.parse(os.fspath(data)).framing
        framing = dataclasses.replace(framing, size=size or framing.size)
        table = open_records(os.fspath(data), framing, split_seed=split_seed, uncropped=augment == "paper")
    else:
        data, labels = data if labels is None and isinstance(data, tuple) else (data, labels)
        table = LabelledArrays(_framed(np.asarray(data), size, augment), labels, split)
    shape = EpisodeShape(way, shot, query, views)
    sampler = Sampler(class_pool(table, split, shape, drop_small_classes), shape, seed)
    return episode_stream(table, sampler, None if steps is None else range(steps), tasks, augment)


def _framed(items: np.ndarray, size: int | None, augment: str) -> np.ndarray:
    """Square pictures of three channels at this size; features as they are."""
    if items.ndim < 3:
        if size or augment != "none":
            raise UserError("These rows are features, which `size` and `augment` cannot change. Drop them.")
        return items
    pictures = items[..., None] if items.ndim == 3 else items
    if pictures.ndim != 4 or pictures.shape[3] not in (1, 3):
        raise UserError(f"The pictures have shape {items.shape}. Give [count, rows, columns, 1 or 3].")
    if pictures.dtype.kind == "f" and pictures.max(initial=0) < 1.5:
        raise UserError("A backbone takes pixels from 0 to 255, and these end at 1. Multiply them by 255.")
    _, rows, columns, _ = pictures.shape
    side = min(rows, columns)
    top, left = (rows - side) // 2, (columns - side) // 2
    pictures = pictures[:, top : top + side, left : left + side]
    if size not in (None, side):
        pictures = tf.image.resize(pictures, [size, size], antialias=True).numpy()
    return np.broadcast_to(pictures, (*pictures.shape[:3], 3))
