"""Which pictures of a class are not independent of each other, and so must be held out together.

Three things link two pictures: a source's name in Roboflow's form, EXIF times a few seconds apart, and fine
detail that agrees once they are aligned. A group is whatever a chain of links joins.
"""

import datetime
import functools
import itertools
import math
import os
from collections import Counter, defaultdict
from collections.abc import Hashable, Iterator, Sequence
from pathlib import PurePosixPath
from typing import NamedTuple

import numpy as np
from scipy.cluster.hierarchy import DisjointSet

from pipelines import randomness
from pipelines.alignment import Thumbnail, layouts, likeness, rough_alignment, turned_discs, window_discs
from pipelines.framing import Framing, WholeFraming
from pipelines.pictures import picture_size, time_taken

NAME, BURST, COPY = "share a name before '.rf.'", "were taken seconds apart", "agree in fine detail"
BURST_GAP = datetime.timedelta(seconds=5)
# Copies of photos reach about 0.9, and the most alike of other photos and drawings under 0.4.
COPY_LIKENESS = 0.5
# Each picture is roughly aligned with its nearest neighbours, and compared in detail with the best of those.
NEIGHBOURS, COMPARED, LEAST_ROUGH_FIT = 10, 4, 0.75
# What is usual in a class of at least six pictures is judged on nine random pairs.
FEWEST_FOR_USUAL, USUAL_PAIRS = 6, 9
ONE_SCENE_LIKENESS = 0.7
KEPT_DISCS = 256  # pictures' worth, at up to 300 KB each


class Trace(NamedTuple):
    """What grouping needs of a picture, in 4 KB."""

    name: str
    thumbnail: Thumbnail | None = None
    taken: datetime.datetime | None = None


class Link(NamedTuple):
    first: int
    second: int
    reason: str


class Groups(NamedTuple):
    numbers: np.ndarray
    """For each picture, the place of its group's first picture."""
    links: list[Link]

    def summary(self) -> str:
        """A sentence on what was grouped and why. It is empty if nothing was."""
        sizes = np.bincount(self.numbers)
        sizes = sizes[sizes > 1]
        if not len(sizes):
            return ""
        linked = {(place, link.reason) for link in self.links for place in (link.first, link.second)}
        counts = Counter(reason for _, reason in linked)
        reasons = ", ".join(
            f"{counts[reason]:,} {reason}" for reason in (NAME, BURST, COPY) if counts[reason]
        )
        groups = "1 group" if len(sizes) == 1 else f"{len(sizes):,} groups"
        return f"{sizes.sum():,} pictures form {groups}: {reasons}."


def trace_of(
    name: str, pixels: np.ndarray | None, framing: Framing, file: str | os.PathLike[str] | bytes | None = None
) -> Trace:
    """`pixels` are framed by `framing`, at any size. Of the `file`, only the header is read."""
    taken = time_taken(file) if file else None
    if pixels is None:
        return Trace(name, None, taken)
    width, height = picture_size(file) if file else (0, 0)
    if not (width and isinstance(framing, WholeFraming)):
        width = height = min(width, height) or framing.size
    return Trace(name, Thumbnail.of(pixels, width, height), taken)


def find_groups(
    traces: Sequence[Trace], labels: Sequence[Hashable], features: np.ndarray | None = None
) -> Groups:
    """Group the pictures of each label. Each is compared in detail with only a few others.

    Args:
        traces: one for each picture.
        labels: one for each picture.
        features: unit rows, `[pictures, dim]`. They tell which pictures to compare better than pixels do.
    """
    classes = defaultdict(list)
    for place, label in enumerate(labels):
        classes[label].append(place)
    joined = DisjointSet(range(len(traces)))
    pictures = _Comparison(traces)
    links = []
    for places in classes.values():
        # These are lazy, so pictures that are joined already are not compared.
        found = itertools.chain(
            _name_links(traces, places),
            _burst_links(traces, places),
            _copy_links(pictures, places, features, joined),
        )
        for link in found:
            if joined.merge(link.first, link.second):
                links.append(link)
    numbers = np.zeros(len(traces), int)
    for group in joined.subsets():
        numbers[list(group)] = min(group)
    return Groups(numbers, links)


def _name_links(traces: Sequence[Trace], places: list[int]) -> Iterator[Link]:
    """Roboflow calls each varied copy of `shelf.jpg` `shelf_jpg.rf.HASH.jpg`."""
    first_places: dict[str, int] = {}
    for place in places:
        file_name = PurePosixPath(traces[place].name.replace("\\", "/")).name
        source, mark, _ = file_name.partition(".rf.")
        if mark:
            yield Link(first_places.setdefault(source, place), place, NAME)


def _burst_links(traces: Sequence[Trace], places: list[int]) -> Iterator[Link]:
    """A burst of over half of the class is left out: it tells of a quick photographer, or a stopped clock."""
    times = {place: traces[place].taken for place in places}
    timed = sorted((time, place) for place, time in times.items() if time)
    bursts: list[list[int]] = []
    for number, (time, place) in enumerate(timed):
        if number == 0 or time - timed[number - 1][0] > BURST_GAP:
            bursts.append([])
        bursts[-1].append(place)
    for burst in bursts:
        if 2 * len(burst) <= len(places):
            yield from (Link(first, second, BURST) for first, second in itertools.pairwise(burst))


def _copy_links(
    pictures: "_Comparison", places: list[int], features: np.ndarray | None, joined: DisjointSet
) -> Iterator[Link]:
    places = [place for place in places if place in pictures.thumbnails]
    if len(places) < 2:
        return
    needed = functools.cache(lambda: _needed_likeness(pictures, places))  # only once a pair might be copies
    thumbnails = [pictures.thumbnails[place] for place in places]
    rows = layouts(thumbnails) if features is None else features[None, places]
    for first, nearest in zip(places, _nearest(rows), strict=True):
        apart = [places[number] for number in nearest if not joined.connected(first, places[number])]
        # The nearest is always compared, since a rough fit says little about smooth or streaked things.
        best_fitting = sorted(apart[1:], key=lambda second: -pictures.fit(first, second).correlation)
        for second in apart[:1] + best_fitting[: COMPARED - 1]:
            if joined.connected(first, second):
                continue
            found = pictures.likeness(first, second, gives_up=True)
            if found > COPY_LIKENESS and found > needed():
                yield Link(first, second, COPY)


def _needed_likeness(pictures: "_Comparison", places: list[int]) -> float:
    """A class may share an outline, or the background of a fixed camera. Copies must share more than that."""
    if len(places) < FEWEST_FOR_USUAL:
        return COPY_LIKENESS
    keys = randomness.split(randomness.root_key(0, "usual pairs"), USUAL_PAIRS)[0]
    firsts, seconds = np.take(places, randomness.choose(keys, len(places), 2)).T
    usual = pictures.usual_likeness(firsts, seconds)
    others = sorted(pictures.thumbnails.keys() - places)
    if usual > ONE_SCENE_LIKENESS and others:
        # The whole class repeats one scene, unless the other classes show that scene too.
        strangers = np.take(others, randomness.choose(keys, len(others), 1)[:, 0])
        usual = max(ONE_SCENE_LIKENESS, pictures.usual_likeness(firsts, strangers))
    return math.tanh(math.atanh(COPY_LIKENESS) + math.atanh(usual))


def _nearest(rows: np.ndarray) -> Iterator[list[int]]:
    """Each picture's neighbours, the nearest first, by the best view in `rows`, `[views, pictures, dim]`."""
    count = rows.shape[1]
    for start in range(0, count, 256):
        cosines = np.max(rows[0, start : start + 256] @ rows.mT, axis=0)
        np.fill_diagonal(cosines[:, start:], -np.inf)
        yield from np.argsort(-cosines, axis=1, kind="stable")[:, : min(NEIGHBOURS, count - 1)].tolist()


class _Fit(NamedTuple):
    correlation: float
    wider: int
    closer: int
    alignment: np.ndarray


class _Comparison:
    """Pictures by their places. No pair is aligned or compared twice."""

    def __init__(self, traces: Sequence[Trace]) -> None:
        self.thumbnails = {place: trace.thumbnail for place, trace in enumerate(traces) if trace.thumbnail}
        self._turns = functools.lru_cache(KEPT_DISCS)(lambda place: turned_discs(self.thumbnails[place]))
        self._windows = functools.lru_cache(KEPT_DISCS)(lambda place: window_discs(self.thumbnails[place]))
        self._fit = functools.cache(self._new_fit)
        self._likeness = functools.cache(self._new_likeness)

    def fit(self, first: int, second: int) -> _Fit:
        """Either picture may be the closer crop."""
        return max(self._fit(first, second), self._fit(second, first), key=lambda fit: fit.correlation)

    def likeness(self, first: int, second: int, gives_up: bool) -> float:
        fit = self.fit(first, second)
        if gives_up and fit.correlation < LEAST_ROUGH_FIT:
            return 0.0
        return self._likeness(fit.wider, fit.closer, gives_up)

    def usual_likeness(self, firsts: np.ndarray, seconds: np.ndarray) -> float:
        """What two thirds of these pairs reach."""
        pairs = zip(firsts, seconds, strict=True)
        found = [self.likeness(first, second, gives_up=False) for first, second in pairs]
        return float(np.quantile(found, 1 / 3))

    def _new_fit(self, wider: int, closer: int) -> _Fit:
        correlation, alignment = rough_alignment(self._windows(wider), self._turns(closer))
        return _Fit(correlation, wider, closer, alignment)

    def _new_likeness(self, wider: int, closer: int, gives_up: bool) -> float:
        alignment = self._fit(wider, closer).alignment
        return likeness(self.thumbnails[wider], self.thumbnails[closer], alignment, gives_up)
