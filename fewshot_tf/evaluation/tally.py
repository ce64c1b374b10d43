"""Scores gathered batch by batch: a number an episode and four a picture, so memory stays flat."""

import numpy as np

from fewshot_tf.evaluation.shared_episodes import Condition, Entry, SharedEpisodes
from pipelines.episode import Draw
from pipelines.progress import progress_bar


class Tally:
    """One entry in one condition. Accuracies are in per cent."""

    def __init__(self, episodes: int, pictures: int) -> None:
        self.accuracy = np.zeros((episodes, 2), np.float32)
        """By support set; where an episode has one, it stands twice."""
        self.agreement = np.zeros(episodes, np.float32)
        """The share of queries to which both support sets give the same label."""
        self.as_query, self.as_support = np.zeros((2, 2, pictures))
        """Appearances, and their summed accuracy: the picture's own, or that of its class's queries."""
        self._filled = 0

    def add(self, draw: Draw, predicted: np.ndarray) -> None:
        hits = 100.0 * (predicted == draw.query_labels)
        rows = slice(self._filled, self._filled + len(hits))
        self._filled = rows.stop
        self.accuracy[rows] = hits.mean(axis=-1)
        self.agreement[rows] = 100 * (predicted[:, 0] == predicted[:, -1]).mean(axis=-1)
        same_class = draw.support_labels[..., None] == draw.query_labels[..., None, :]
        served = same_class.sum(axis=-1)
        class_accuracy = (same_class * hits[..., None, :]).sum(axis=-1)[served > 0] / served[served > 0]
        _count(self.as_query, draw.query.ravel(), hits.ravel())
        _count(self.as_support, draw.support[served > 0], class_accuracy)

    @property
    def per_episode(self) -> np.ndarray:
        return self.accuracy.mean(axis=1, dtype=np.float64)


def score(shared: SharedEpisodes, condition: Condition) -> dict[Entry, Tally]:
    tallies = {entry: Tally(shared.episodes, len(shared.records)) for entry in shared.entries}
    with progress_bar(f"Scoring {condition.kind}".strip(), shared.episodes, "episode") as bar:
        for draw in shared.batches(condition):
            for entry, tally in tallies.items():
                tally.add(draw, entry.labels(draw))
            bar.update(len(draw.classes))
    return tallies


def _count(totals: np.ndarray, numbers: np.ndarray, scores: np.ndarray) -> None:
    originals = numbers % totals.shape[1]  # an occluded picture counts as its original
    np.add.at(totals[0], originals, 1.0)
    np.add.at(totals[1], originals, scores)
