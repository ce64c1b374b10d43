"""The one `Episode` type, and its description by picture numbers."""

from dataclasses import dataclass
from typing import Any, NamedTuple, Protocol

import numpy as np

from pipelines.errors import UserError

AUGMENTATIONS = ("none", "flip", "crop", "strong", "paper", "shift")
PADDING = -2


class Episode(NamedTuple):
    """All that a model may see. Leading axes are `[tasks, views]`; a task's views share their classes.

    An item is a picture, `[size, size, 3]` from 0 to 255, or its features, `[dim]`.

    Examples:
        >>> episode, labels = next(iter(fs.episode_dataset("demo", way=5, shot=1, query=3, views=2)))
        >>> episode.query.shape, episode.support_labels.shape
        (TensorShape([1, 2, 15, 28, 28, 3]), TensorShape([1, 2, 5, 5]))
    """

    support: Any
    """`[tasks, views, supports, *item]`"""
    support_labels: Any
    """One-hot `[tasks, views, supports, way]`; a row of zeros is unlabelled."""
    support_mask: Any
    """`[tasks, views, supports]`; 0 marks padding."""
    query: Any
    """`[tasks, views, queries, *item]`"""
    query_mask: Any
    """`[tasks, views, queries]`; 0 marks padding."""

    @classmethod
    def from_arrays(cls, support: Any, labels: Any, query: Any) -> "Episode":
        """One task with one view.

        Args:
            support: pictures `[supports, size, size, 3]` from 0 to 255, or features `[supports, dim]`.
            labels: a number or a name for each. The logits' columns follow their sorted order.
            query: the pictures or features to classify.

        Returns:
            An `Episode` of NumPy arrays.

        Examples:
            >>> fs.Episode.from_arrays([[4, 1], [1, 4]], ["b", "a"], [[1, 3]]).support_labels.tolist()
            [[[[0.0, 1.0], [1.0, 0.0]]]]
        """
        support, query, labels = (
            np.asarray(support, np.float32),
            np.asarray(query, np.float32),
            np.asarray(labels),
        )
        if support.ndim < 2 or support.shape[1:] != query.shape[1:] or labels.shape != support.shape[:1]:
            raise UserError(
                f"The support has shape {support.shape}, its labels {labels.shape} and the queries "
                f"{query.shape}. Give one label for each support item, and queries of the same kind."
            )
        one_hot = (labels[:, None] == np.unique(labels)).astype(np.float32)
        parts = support, one_hot, np.ones(len(support), np.float32), query, np.ones(len(query), np.float32)
        return cls(*(part[None, None] for part in parts))


def of_any_size(shapes: Episode) -> Episode:
    """These shapes, with the counts of items and of classes left open."""
    support, labels, *others = ((*shape[:2], None, *shape[3:]) for shape in shapes)
    return Episode(support, (*labels[:3], None), *others)


@dataclass(frozen=True)
class EpisodeShape:
    """Counts are per class: `shot` labelled and `unlabelled` further support pictures, and `query`."""

    way: int = 5
    shot: int = 1
    query: int = 15
    views: int = 1
    unlabelled: int = 0

    @property
    def supports(self) -> int:
        return self.way * (self.shot + self.unlabelled)

    @property
    def queries(self) -> int:
        return self.way * self.query

    @property
    def pictures_per_class(self) -> int:
        return self.views * (self.shot + self.unlabelled + self.query)


class Table(Protocol):
    """Items by picture number: records give pictures, and a feature table gives their features."""

    def read(self, numbers: np.ndarray) -> np.ndarray: ...


class Draw(NamedTuple):
    """Episodes as picture numbers. Labels count within the task; -1 is unlabelled, or else `PADDING`."""

    classes: np.ndarray
    """The records' class numbers, `[tasks, way]`."""
    support: np.ndarray
    support_labels: np.ndarray
    query: np.ndarray
    query_labels: np.ndarray

    def load(self, table: Table) -> Episode:
        """The model's input. The query labels stay behind."""
        way = self.classes.shape[-1]
        return Episode(
            support=table.read(self.support),
            support_labels=(self.support_labels[..., None] == np.arange(way)).astype(np.float32),
            support_mask=(self.support_labels != PADDING).astype(np.float32),
            query=table.read(self.query),
            query_mask=(self.query_labels != PADDING).astype(np.float32),
        )

    def views_as_tasks(self) -> "Draw":
        """Every view as a task of its own, so that none can attend to another."""
        views = self.query.shape[1]
        parts = (part.reshape(-1, 1, part.shape[-1]) for part in self[1:])
        return Draw(self.classes.repeat(views, axis=0), *parts)

    def with_queries(self, slots: np.ndarray) -> "Draw":
        """The same episodes with the queries at `slots`, `[tasks, views, kept]`, in that order."""
        return self._replace(
            query=np.take_along_axis(self.query, slots, axis=-1),
            query_labels=np.take_along_axis(self.query_labels, slots, axis=-1),
        )
