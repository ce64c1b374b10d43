"""Meta-Dataset's episodes (Triantafillou et al., ICLR 2020, section 3.2): variable way, shots and queries."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from pipelines import randomness
from pipelines.episode import PADDING, Draw, EpisodeShape
from pipelines.errors import UserError
from pipelines.records import Records
from pipelines.sampler import Sampler, class_pool

LEAST_WAY, MOST_WAY, MOST_QUERIES, MOST_SUPPORT, MOST_COUNTED = 5, 50, 10, 500, 100


@dataclass(frozen=True)
class VariableSampler(Sampler):
    """`shape` is the smallest episode. Classes are drawn evenly, as for its sets that have no hierarchy."""

    varies: ClassVar[bool] = True

    @classmethod
    def of(cls, records: Records, split: str, seed: int, views: int = 1, drop_small: bool = False) -> Sampler:
        count = len(records.classes_in(split))
        if count < LEAST_WAY:
            raise UserError(
                f"Meta-Dataset's episodes need {LEAST_WAY} classes, but the {split} split has {count}. "
                "Add classes, or drop `protocol`."
            )
        smallest = EpisodeShape(LEAST_WAY, 1, 1, views)
        return cls(class_pool(records, split, smallest, drop_small), smallest, seed)

    def draw(self, first: int, count: int) -> Draw:
        return padded_together([self._task(key) for key in self.keys(first, count)[:, None]])

    def batches(self, tasks: int, batch: int) -> Iterator[Draw]:
        """One at a time, so none is padded."""
        return super().batches(tasks, 1)

    def _task(self, key: np.ndarray) -> Draw:
        pool, views = self.pool, self.shape.views
        way_chance, beta = randomness.uniform(randomness.fold(key, "sizes"), 2)[0]
        way = LEAST_WAY + int(way_chance * (min(MOST_WAY, len(pool.classes)) - LEAST_WAY + 1))
        members = randomness.choose(randomness.fold(key, "classes"), len(pool.classes), way)[0]
        chances = randomness.uniform(randomness.fold(key, "shares"), way)[0]
        shots, queries = episode_sizes(pool.counts[members] // views, beta, chances)
        keys = randomness.split(randomness.fold(key, "pictures"), way).T
        pictures = []  # for each class, `[views, queries + shots]`
        for member, class_key, shot in zip(members, keys, shots, strict=True):
            shuffled = pool.starts[member] + randomness.permutation(class_key, pool.counts[member])[0]
            pictures.append(shuffled[: views * (shot + queries)].reshape(views, -1))
        query = np.concatenate([of_class[:, :queries] for of_class in pictures], axis=1)
        order = self._order(key, "queries", query)[0]
        return Draw(
            classes=pool.classes[members],
            support=np.concatenate([of_class[:, queries:] for of_class in pictures], axis=1),
            support_labels=np.tile(np.arange(way).repeat(shots), (views, 1)),
            query=np.take_along_axis(query, order, axis=1),
            query_labels=order // queries,
        )


def episode_sizes(counts: np.ndarray, beta: float, chances: np.ndarray) -> tuple[np.ndarray, int]:
    """Each class's shots, and the queries a class, from its pictures and numbers drawn between 0 and 1."""
    queries = min(MOST_QUERIES, int(counts.min()) // 2)
    left = counts - queries
    support = min(MOST_SUPPORT, np.floor(beta * np.minimum(MOST_COUNTED, left) + 1).sum())
    weights = counts * 2.0 ** (2 * chances - 1)  # from a half to twice, evenly in the logarithm
    return np.minimum((weights / weights.sum() * (support - len(counts))).astype(int) + 1, left), queries


def padded_together(tasks: list[Draw]) -> Draw:
    """Draws that lack the axis of tasks, as one draw that is padded to the largest.

    Padding repeats the task's own pictures, for batch normalisation's sake.
    """
    stacked = {}
    for name, parts in zip(Draw._fields, zip(*tasks, strict=True), strict=True):
        mode: dict = {"mode": "wrap"} if name in ("support", "query") else {"constant_values": PADDING}
        longest = max(part.shape[-1] for part in parts)
        leading_axes = [(0, 0)] * (parts[0].ndim - 1)
        padded = [np.pad(part, [*leading_axes, (0, longest - part.shape[-1])], **mode) for part in parts]
        stacked[name] = np.stack(padded)
    return Draw(**stacked)
