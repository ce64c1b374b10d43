"""Ways of drawing test episodes: balanced, with Dirichlet query counts, and with poor shots."""

import dataclasses
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Protocol

import numpy as np

from pipelines import randomness
from pipelines.episode import Draw
from pipelines.records import Records
from pipelines.sampler import Sampler

ATYPICAL_SHARE = 0.1
GREY = 128


class EpisodeSource(Protocol):
    def batches(self, tasks: int, batch: int) -> Iterator[Draw]:
        """The first `tasks` tasks, at most `batch` at a time."""


@dataclass(frozen=True)
class DirichletQueries:
    """As many queries as the sampler's episodes, in class proportions from Dirichlet(2).

    That is the protocol of Veilleux et al. (NeurIPS 2021). A class never gets more queries than the
    smallest class could supply. `even` gives equal counts with the same support, for a paired test.
    """

    sampler: Sampler
    even: bool = False

    def batches(self, tasks: int, batch: int) -> Iterator[Draw]:
        shape = self.sampler.shape
        most = min(shape.queries, int(self.sampler.pool.counts.min()) - shape.shot - shape.unlabelled)
        wide = dataclasses.replace(self.sampler, shape=dataclasses.replace(shape, query=most))
        for first in range(0, tasks, batch):
            count = min(batch, tasks - first)
            draw, keys = wide.draw(first, count), randomness.fold(wide.keys(first, count), "dirichlet")
            # Two exponentials make a Gamma(2), and normalised Gammas a Dirichlet.
            weights = -np.log(randomness.uniform(randomness.split(keys, shape.way), 2)).sum(axis=-1)
            if self.even:
                weights = np.ones_like(weights)
            by_class = np.argsort(draw.query_labels[:, 0], axis=-1, kind="stable")
            # Sainte-Laguë's rule turns the proportions into whole counts.
            turns = ((np.arange(most) + 0.5) / weights[..., None]).reshape(count, -1)
            chosen = np.take_along_axis(by_class, np.argsort(turns, axis=-1)[:, : shape.queries], axis=-1)
            yield draw.with_queries(np.sort(chosen, axis=-1)[:, None])


@dataclass(frozen=True)
class PoorShots:
    """Two support sets of the same classes, as two views with the same queries, each partly spoilt.

    Args:
        sampler: draws twice the shots; each half is one support set.
        kind: "mislabelled" takes a picture of another of the episode's classes, "occluded" greys out
            half of the picture, and "atypical" takes one of the class's least typical tenth.
        share: of each support set, spread evenly over the classes.
        pictures: how many the records hold. Occluded pictures are numbered from there on.
        least_typical: for "atypical", each class's picture numbers, least typical first.
    """

    sampler: Sampler
    kind: str
    share: float
    pictures: int
    least_typical: dict[int, np.ndarray] | None = None

    @property
    def spoilt(self) -> np.ndarray:
        """Which shots are replaced, `[way, shot]`."""
        way, shot = self.sampler.shape.way, self.sampler.shape.shot // 2
        return int(self.share * way * shot + 0.5) > np.arange(way * shot).reshape(shot, way).T

    def batches(self, tasks: int, batch: int) -> Iterator[Draw]:
        way, shot = self.spoilt.shape
        for first in range(0, tasks, batch):
            count = min(batch, tasks - first)
            draw = self.sampler.draw(first, count)
            keys = randomness.split(randomness.fold(self.sampler.keys(first, count), self.kind), 2)
            clean = draw.support.reshape(count, way, 2, shot).swapaxes(1, 2)
            support = np.where(self.spoilt, self._replacements(draw, clean, keys), clean)
            yield Draw(
                classes=draw.classes,
                support=support.reshape(count, 2, -1),
                support_labels=np.tile(np.arange(way).repeat(shot), (count, 2, 1)),
                query=draw.query.repeat(2, axis=1),
                query_labels=draw.query_labels.repeat(2, axis=1),
            )

    def _replacements(self, draw: Draw, clean: np.ndarray, keys: np.ndarray) -> np.ndarray:
        way, shot = self.spoilt.shape
        if self.kind == "occluded":
            return clean + self.pictures
        if self.kind == "mislabelled":  # from the other support set, so no picture stands twice in one
            shifts = 1 + (randomness.uniform(keys, shot) * (way - 1)).astype(int)
            return np.take_along_axis(clean[:, ::-1], (np.arange(way)[:, None] + shifts[:, :, None]) % way, 2)
        assert self.least_typical is not None
        picked = np.empty_like(clean)
        for task, view, label in np.ndindex(*clean.shape[:3]):
            ranked = self.least_typical[int(draw.classes[task, label])]
            in_use = {*draw.query[task, 0].tolist(), *clean[task, view, label][~self.spoilt[label]].tolist()}
            tail = max(shot, round(ATYPICAL_SHARE * len(ranked)))
            free = np.array([n for n in ranked[: tail + len(in_use)].tolist() if n not in in_use][:tail])
            order = randomness.permutation(randomness.split(keys[task, view, None], way)[:, label], len(free))
            picked[task, view, label] = free[order[0, :shot]]
        return picked


@dataclass(frozen=True)
class WithOccluded:
    """The records' pictures, followed by the same again with one half grey."""

    records: Records

    def read(self, numbers: np.ndarray) -> np.ndarray:
        occluded, originals = np.divmod(numbers, len(self.records))
        pictures, middle = self.records.read(originals), self.records.framing.size // 2
        halves = (np.s_[:middle], np.s_[middle:], np.s_[:, :middle], np.s_[:, middle:])
        for place in zip(*np.nonzero(occluded), strict=True):
            pictures[place][halves[originals[place] % len(halves)]] = GREY
        return pictures
