"""What training shows in TensorBoard."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import tensorflow as tf

from pipelines.episode import Episode
from pipelines.errors import UserError

MOST_ROWS = MOST_COLUMNS = 20


class Board:
    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self._writer: tf.summary.SummaryWriter | None = None

    def scalars(self, group: str, values: dict[str, float], step: int) -> None:
        with self._writing():
            for name, value in values.items():
                tf.summary.scalar(f"{group}/{name}", value, step)

    def episode(self, episode: Episode, query_labels: np.ndarray) -> None:
        with self._writing():
            description = "A row a class. Each episode's support, a gap, then its queries."
            tf.summary.image(
                "episodes", episode_sheet(episode, query_labels)[None], 0, description=description
            )

    def close(self) -> None:
        if self._writer is not None:
            self._writer.close()
            self._writer = None

    @contextmanager
    def _writing(self) -> Iterator[None]:
        try:
            self._writer = self._writer or tf.summary.create_file_writer(str(self.folder))
            with self._writer.as_default():
                yield
            self._writer.flush()
        except tf.errors.OpError as error:
            self._writer = None
            raise UserError(
                f"Could not write to {self.folder}: the disk is full or cannot be written. Free some space; "
                "the same command then continues from the last checkpoint."
            ) from error


def episode_sheet(episode: Episode, query_labels: np.ndarray) -> np.ndarray:
    """The first task's views side by side, as one uint8 picture."""
    support, labels, query = (
        np.asarray(t)[0] for t in (episode.support, episode.support_labels, episode.query)
    )
    size = support.shape[-2]
    gap = np.full((size, size // 2, 3), 128)
    rows = []
    for label in range(min(labels.shape[-1], MOST_ROWS)):
        row = []
        for view in range(len(support)):
            shots, queries = (
                support[view][labels[view, :, label] > 0],
                query[view][query_labels[0, view] == label],
            )
            row += [*shots[:MOST_COLUMNS], gap[:, : size // 8], *queries[:MOST_COLUMNS], gap]
        rows.append(np.concatenate(row[:-1], axis=1))
    width = max(row.shape[1] for row in rows)
    rows = [np.pad(row, [(0, 0), (0, width - row.shape[1]), (0, 0)], constant_values=128) for row in rows]
    return np.concatenate(rows).astype(np.uint8)
