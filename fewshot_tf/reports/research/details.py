"""A comparison's results for each episode and for each picture, as CSV."""

from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from fewshot_tf.reports.spreadsheet import csv_rows

if TYPE_CHECKING:
    from fewshot_tf.evaluation.comparison import Comparison, Tally

EPISODE_TABLE, PICTURE_TABLE = "table of episodes", "table of pictures"
_CONTENDER = ("run", "head", "transductive", "leaking", "poor_kind", "poor_share")
_ROLES = ("times_as_query", "accuracy_as_query", "times_as_support", "class_accuracy_as_support")
EPISODE_COLUMNS = (*_CONTENDER, "episode", "accuracy")
PICTURE_COLUMNS = (*_CONTENDER, "path", "label", *_ROLES)


def write_episode_csv(path: Path, comparison: "Comparison") -> None:
    with csv_rows(path, EPISODE_TABLE, EPISODE_COLUMNS) as write:
        for described, tally in _tallies(comparison):
            for episode, accuracy in enumerate(tally.per_episode):
                write((*described, episode, round(float(accuracy), 4)))


def write_picture_csv(path: Path, comparison: "Comparison") -> None:
    """How often each picture was right as a query, and how its class's queries fared when it was a shot."""
    records = comparison.shared.records
    with csv_rows(path, PICTURE_TABLE, PICTURE_COLUMNS) as write:
        for described, tally in _tallies(comparison):
            for number in np.flatnonzero(tally.as_query[0] + tally.as_support[0]):
                picture = (records.names[number], records.class_names[records.labels[number]])
                figures = (*_mean(*tally.as_query[:, number]), *_mean(*tally.as_support[:, number]))
                write((*described, *picture, *figures))


def _tallies(comparison: "Comparison") -> Iterator[tuple[tuple[object, ...], "Tally"]]:
    for condition, tallies in comparison.scores:
        poor = (condition.kind, round(condition.share, 4) if condition.kind else None)
        for entry, tally in tallies.items():
            leaking = comparison.shared.is_leaking(entry)
            yield (entry.name, entry.head, entry.transductive, leaking, *poor), tally


def _mean(count: float, total: float) -> tuple[int, float | None]:
    return int(count), round(float(total / count), 4) if count else None
