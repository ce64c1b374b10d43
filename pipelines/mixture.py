"""Several sources as one: their pictures numbered through, and episodes that stay within one source."""

import hashlib
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from pipelines.episode import Draw, EpisodeShape
from pipelines.framing import UNMEASURED
from pipelines.records import Records
from pipelines.sampler import Sampler
from pipelines.variable_sampler import padded_together


class JoinedRecords(Records):
    """The records of several sources, all of one size. Classes and pictures are numbered source by source."""

    def __init__(self, parts: Sequence[Records]) -> None:
        self._parts = parts
        self.first_classes = np.cumsum([0, *(len(part.class_names) for part in parts[:-1])])
        self.first_pictures = np.cumsum([0, *(len(part) for part in parts[:-1])])
        # A model keeps one range of values for deep pictures: that of the first source that has any.
        ranged = [part.framing for part in parts if part.framing.tones.value_range]
        self.framing = ranged[0] if ranged else parts[0].framing.with_tones(UNMEASURED)
        self.digest = hashlib.sha256("".join(part.digest for part in parts).encode()).hexdigest()
        self.benchmark = "custom"
        self.class_names = [name for part in parts for name in part.class_names]
        self.class_splits = np.concatenate([part.class_splits for part in parts])
        self.class_counts = np.concatenate([part.class_counts for part in parts])
        self.class_starts = np.cumsum(self.class_counts) - self.class_counts
        self._index = np.concatenate([part._index for part in parts])
        self._index["label"] = np.arange(len(self.class_counts)).repeat(self.class_counts)

    @property
    def parts(self) -> Sequence[Records]:
        return self._parts

    def read(self, numbers: np.ndarray) -> np.ndarray:
        pictures = np.empty((*numbers.shape, *self.framing.shape, 3), np.uint8)
        for part, is_in_part, numbers_in_part in self._by_part(numbers):
            pictures[is_in_part] = part.read(numbers_in_part)
        return pictures

    def holds_uncropped(self, numbers: np.ndarray) -> bool:
        return any(part.holds_uncropped(in_part) for part, _, in_part in self._by_part(numbers))

    def read_uncropped(self, numbers: np.ndarray) -> list[np.ndarray]:
        """A source that keeps no uncropped pictures gives its framed ones."""
        pictures: dict[int, np.ndarray] = {}
        for part, is_in_part, numbers_in_part in self._by_part(numbers):
            read = part.read_uncropped if part.holds_uncropped(numbers_in_part) else part.read
            pictures.update(zip(np.flatnonzero(is_in_part), read(numbers_in_part), strict=True))
        return [pictures[place] for place in range(len(numbers))]

    def _by_part(self, numbers: np.ndarray) -> Iterator[tuple[Records, np.ndarray, np.ndarray]]:
        """Each source that has any of these pictures, with a mask of them and its own numbers for them."""
        for part, first in zip(self.parts, self.first_pictures, strict=True):
            is_in_part = (numbers >= first) & (numbers < first + len(part))
            if is_in_part.any():
                yield part, is_in_part, numbers[is_in_part] - first


@dataclass(frozen=True)
class MixedSampler:
    """The sources take turns, however large each is. Each gives the tasks that it would give alone.

    Args:
        records: whose numbers the tasks have.
        samplers: one for each of its parts, all of one shape and seed.
    """

    records: JoinedRecords
    samplers: Sequence[Sampler]

    @property
    def shape(self) -> EpisodeShape:
        return self.samplers[0].shape

    @property
    def seed(self) -> int:
        return self.samplers[0].seed

    @property
    def varies(self) -> bool:
        return self.samplers[0].varies

    def draw(self, first: int, count: int) -> Draw:
        """Tasks number `first` to `first + count - 1`."""
        return padded_together([self._task(number) for number in range(first, first + count)])

    def batches(self, tasks: int, batch: int) -> Iterator[Draw]:
        """The first `tasks` tasks, `batch` at a time; or one at a time if they vary, so none is padded."""
        batch = 1 if self.varies else batch
        for first in range(0, tasks, batch):
            yield self.draw(first, min(batch, tasks - first))

    def _task(self, number: int) -> Draw:
        turn, source = divmod(number, len(self.samplers))
        task = Draw(*(part[0] for part in self.samplers[source].draw(turn, 1)))
        return task._replace(
            classes=task.classes + self.records.first_classes[source],
            support=task.support + self.records.first_pictures[source],
            query=task.query + self.records.first_pictures[source],
        )


AnySampler = Sampler | MixedSampler
