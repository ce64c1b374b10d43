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
        episodes.append((episode := Episode(*batch[0]), batch[1] if len(batch) > 1 else None))
        if (pictures := pictures + int(np.prod(episode.query_mask.shape))) >= SAMPLE_PICTURES:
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
        real = [np.asarray(episode.query_mask) > 0 for episode, _ in self.episodes]
        items = np.concatenate(
            [np.asarray(e.query)[own] for (e, _), own in zip(self.episodes, real, strict=True)]
        )
        if items.ndim > 2:
            batches = np.array_split(items, -(-len(items) // PICTURES_AT_ONCE))
            items = np.concatenate([self.model.embed(batch) for batch in batches])
        if items.shape[1] == self.model.dim:
            self.model.head.calibrate(items, self._classes(real))

    def _classes(self, real: list[np.ndarray]) -> np.ndarray:
        """A label names a class only within its task."""
        keys = [
            (batch, task, label)
            for batch, ((_, labels), own) in enumerate(zip(self.episodes, real, strict=True))
            for task, label in zip(np.nonzero(own)[0], np.asarray(as_labels(labels))[own], strict=True)
        ]
        return np.unique(np.array(keys), axis=0, return_inverse=True)[1].ravel()
