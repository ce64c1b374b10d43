"""Which pictures make each episode: a pure function of the seed and the task's number."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from pipelines import randomness
from pipelines.episode import Draw, EpisodeShape
from pipelines.errors import UserError, some_of
from pipelines.progress import log
from pipelines.records import Records

LEAST_WAY = 2


@dataclass(frozen=True)
class ClassPool:
    """The classes of one split that episodes may use, each with its run of picture numbers."""

    split: str
    classes: np.ndarray
    starts: np.ndarray
    counts: np.ndarray


def class_pool(records: Records, split: str, shape: EpisodeShape, drop_small: bool = False) -> ClassPool:
    """The split's classes, checked to be enough, and large enough, for episodes of this shape."""
    classes = records.classes_in(split)
    if len(classes) < shape.way:
        raise _too_few_classes(records, split, shape.way)
    is_small = records.class_counts[classes] < shape.pictures_per_class
    small, usable = classes[is_small], classes[~is_small]
    named = some_of([f"{records.class_names[c]} ({records.class_counts[c]})" for c in small])
    if len(small) and (not drop_small or len(usable) < shape.way):
        views = f"{shape.views} episodes × " if shape.views > 1 else ""
        leave_out = (
            f"or pass `drop_small_classes=True` to go on with the other {len(usable):,}."
            if len(usable) >= shape.way
            else f"since `drop_small_classes=True` would leave {len(usable)}, too few for {shape.way}-way."
        )
        raise UserError(
            f"{len(small):,} of the {len(classes):,} {split} classes are too small: {named}. Each needs "
            f"{shape.pictures_per_class} pictures: {views}({shape.shot + shape.unlabelled} support + "
            f"{shape.query} query). Add pictures or lower `shot` or `query`, {leave_out}"
        )
    if len(small):
        log.warning(
            "Left out %d %s classes with under %d pictures: %s.",
            *(len(small), split, shape.pictures_per_class, named),
        )
    return ClassPool(split, usable, records.class_starts[usable], records.class_counts[usable])


def _too_few_classes(records: Records, split: str, way: int) -> UserError:
    count = len(records.classes_in(split))
    if count >= LEAST_WAY:
        argument = "`train_way` (or `way`)" if split == "train" else "`way`"
        remedy = f"Lower {argument} to {count}, or add classes."
    else:
        remedy = (
            f"Training and testing on episodes takes at least {LEAST_WAY} classes in each of train, val and "
            f"test, and the data has {len(records.class_names):,} in all."
        )
    if records.benchmark == "custom":
        remedy += " To tell your own few classes apart, use `fit`."
    return UserError(f"{way}-way episodes need {way} classes, but the {split} split has {count}. {remedy}")


def most_spoilt_shots(share: float, shot: int) -> int:
    return int(share * shot + 1e-9)  # 0.6 × 5 must not round down to 2


@dataclass(frozen=True)
class Sampler:
    """Tasks whose views share their classes and no picture.

    Labelled support is listed class by class. Queries and unlabelled support are shuffled, since
    their position would tell their label; `class_order` keeps the same pictures and lets it leak.
    `spoil` gives the last view wrong pictures for up to that share of each class's labelled shots.
    """

    pool: ClassPool
    shape: EpisodeShape
    seed: int
    class_order: bool = False
    spoil: float = 0.0
    varies: ClassVar[bool] = False
    """Its episodes differ in size."""

    def keys(self, first: int, count: int) -> np.ndarray:
        """One random key for each of these tasks."""
        return randomness.fold(
            randomness.root_key(self.seed, self.pool.split), np.arange(first, first + count)
        )

    def draw(self, first: int, count: int) -> Draw:
        """Tasks number `first` to `first + count - 1`."""
        shape, keys = self.shape, self.keys(first, count)
        members = randomness.choose(randomness.fold(keys, "classes"), len(self.pool.classes), shape.way)
        class_keys = randomness.split(randomness.fold(keys, "pictures"), shape.way)
        pictures = self.pool.starts[members][..., None] + randomness.choose(
            class_keys, self.pool.counts[members], shape.pictures_per_class
        )
        pictures = pictures.reshape(count, shape.way, shape.views, -1).swapaxes(1, 2)
        if self.spoil:
            pictures[:, -1, :, : shape.shot] = self._spoilt(pictures[:, -1, :, : shape.shot], keys)
        labelled, unlabelled, query = (
            part.reshape(count, shape.views, -1)
            for part in np.split(pictures, [shape.shot, shape.shot + shape.unlabelled], axis=-1)
        )
        labels = np.arange(shape.way)
        support_labels = np.concatenate([labels.repeat(shape.shot), np.full(unlabelled.shape[-1], -1)])
        unlabelled = np.take_along_axis(unlabelled, self._order(keys, "unlabelled", unlabelled), axis=-1)
        draw = Draw(
            classes=self.pool.classes[members],
            support=np.concatenate([labelled, unlabelled], axis=-1),
            support_labels=np.tile(support_labels, (count, shape.views, 1)),
            query=query,
            query_labels=np.tile(labels.repeat(shape.query), (count, shape.views, 1)),
        )
        return draw.with_queries(self._order(keys, "queries", query))

    def batches(self, tasks: int, batch: int) -> Iterator[Draw]:
        """The first `tasks` tasks, `batch` at a time."""
        for first in range(0, tasks, batch):
            yield self.draw(first, min(batch, tasks - first))

    def _spoilt(self, shots: np.ndarray, keys: np.ndarray) -> np.ndarray:
        """`[tasks, way, shot]` pictures, of which each task's first few shots have moved to another class."""
        _, way, shot = shots.shape
        most = most_spoilt_shots(self.spoil, shot)
        counts = (randomness.uniform(randomness.fold(keys, "spoilt shots"), 1) * (most + 1)).astype(int)
        shifts = 1 + (randomness.uniform(randomness.fold(keys, "wrong classes"), shot) * (way - 1)).astype(
            int
        )
        shifts = np.where(np.arange(shot) < counts, shifts, 0)
        true_classes = (np.arange(way)[:, None] + shifts[:, None]) % way
        return np.take_along_axis(shots, true_classes, axis=1)

    def _order(self, keys: np.ndarray, stream: str, pictures: np.ndarray) -> np.ndarray:
        if self.class_order:
            return np.broadcast_to(np.arange(pictures.shape[-1]), pictures.shape)
        view_keys = randomness.split(randomness.fold(keys, stream), self.shape.views)
        return randomness.permutation(view_keys, pictures.shape[-1])
