"""Keeping the head calibrated on the training pictures during a plain `fit`."""

import itertools
from collections.abc import Iterator, Sequence
from typing import Any

import keras
import numpy as np
import tensorflow as tf

from fewshot_tf.methods.objective import as_labels
from pipelines.episode import Episode

SAMPLE_PICTURES, PICTURES_AT_ONCE = 1024, 64


def first_episodes(x: Any, y: Any) -> tuple[Any, list[tuple[Episode, Any]]]:
    """`fit`'s input, still whole, and the episodes that its first thousand pictures are in, with labels."""
    if isinstance(x, Episode):
        tasks = max(1, SAMPLE_PICTURES // int(np.prod(x.query_mask.shape[1:])))
        return x, [(Episode(*(part[:tasks] for part in x)), None if y is None else y[:tasks])]
    if isinstance(x, keras.utils.PyDataset):
        batches: Iterator[Any] = map(x.__getitem__, range(x.num_batches or SAMPLE_PICTURES))
    elif isinstance(x, Iterator):
        batches, whole = itertools.tee(x)
        x = (batch for batch in whole)  # Keras takes only generators
    elif isinstance(x, tf.data.Dataset):
        batches = iter(x)
    else:
        return x, []
    episodes, pictures = [], 0
    for batch in batches:
        episode = Episode(*batch[0])
        labels = batch[1] if len(batch) > 1 else None
        episodes.append((episode, labels))
        pictures += int(np.prod(episode.query_mask.shape))
        if pictures >= SAMPLE_PICTURES:
            break
    return x, episodes


class CentreKeeper(keras.callbacks.Callback):
    """Calibrates when training ends; for a head that reads its centre, at each epoch and validation too."""

    def __init__(self, episodes: Sequence[tuple[Episode, Any]]) -> None:
        super().__init__()
        self.episodes, self.is_stale = episodes, True

    def on_train_batch_end(self, batch: int, logs: Any = None) -> None:
        self.is_stale = True

    def on_epoch_begin(self, epoch: int, logs: Any = None) -> None:
        if self.model.head.uses_centre:
            self.refresh()

    def on_test_begin(self, logs: Any = None) -> None:
        self.on_epoch_begin(0)

    def on_epoch_end(self, epoch: int, logs: Any = None) -> None:
        self.on_epoch_begin(epoch)

    def on_train_end(self, logs: Any = None) -> None:
        self.refresh()

    def refresh(self) -> None:
        if not (self.is_stale and self.episodes):
            return
        self.is_stale = False
        items = np.concatenate([_real(episode, episode.query) for episode, _ in self.episodes])
        if items.ndim > 2:
            batches = np.array_split(items, -(-len(items) // PICTURES_AT_ONCE))
            items = np.concatenate([self.model.embed(batch) for batch in batches])
        if items.shape[1] == self.model.dim:
            self.model.head.calibrate(items, self._classes())

    def _classes(self) -> np.ndarray:
        """A number for each query's class. A label names a class only within its task."""
        keys = []
        for batch, (episode, labels) in enumerate(self.episodes):
            tasks = np.nonzero(np.asarray(episode.query_mask) > 0)[0]
            real_labels = _real(episode, as_labels(labels))
            keys += [(batch, task, label) for task, label in zip(tasks, real_labels, strict=True)]
        return np.unique(np.array(keys), axis=0, return_inverse=True)[1].ravel()


def _real(episode: Episode, values: Any) -> np.ndarray:
    """The values of the queries that are no padding."""
    return np.asarray(values)[np.asarray(episode.query_mask) > 0]
