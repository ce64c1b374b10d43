"""What all heads share."""

from typing import Any

import numpy as np
import tensorflow as tf

from fewshot_tf.heads import HEADS, HeadEntry
from fewshot_tf.layers import geometry
from fewshot_tf.layers.part import Part
from fewshot_tf.layers.saveable import is_ours
from pipelines.episode import Episode
from pipelines.errors import UserError

DISTANCE_TEMPERATURE = 16.0


class Head(Part):
    """An `Episode` of features to logits, `[tasks, views, queries, way]`. Subclasses write `scores`.

    Every head carries `centre`, the mean feature of the training classes, so that a centred head can
    take the place of any other without the training data.

    Args:
        temperature: τ, which divides the scores. By default it is the head's own.

    Examples:
        >>> class Cosine(fs.heads.Head):
        ...     def scores(self, episode):
        ...         return fs.layers.geometry.cosines(episode.query, fs.layers.geometry.prototypes(episode))
        >>> episode = fs.Episode.from_arrays([[4, 1], [1, 4]], ["a", "b"], [[1, 3], [3, 1]])
        >>> np.argmax(Cosine(temperature=0.1)(episode), axis=-1)
        array([[[1, 0]]])
    """

    def __init__(self, temperature: float | None = None, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        if temperature is not None and not temperature > 0:
            raise UserError(f"`temperature` must be above 0, not {temperature}.")
        entry = _listed(type(self))
        self.temperature = temperature or entry.temperature or DISTANCE_TEMPERATURE
        self.uses_centre = entry.frozen

    def build(self, episode_shape: Episode) -> None:
        self.add_centre(episode_shape.support[-1])

    def add_centre(self, dim: int) -> None:
        if not hasattr(self, "centre"):
            self.centre = self.add_weight((dim,), "zeros", trainable=False, name="centre")

    def calibrate(self, features: np.ndarray, classes: np.ndarray) -> None:
        """Note what it needs of the training classes, from `[count, dim]` features and each one's class."""
        self.centre.assign(features.mean(axis=0, dtype=np.float64).astype(np.float32))

    def call(self, episode: Episode) -> tf.Tensor:
        return self.as_logits(self.scores(episode), episode)

    def scores(self, episode: Episode) -> tf.Tensor:
        """The logits before τ divides them, `[tasks, views, queries, way]`."""
        raise NotImplementedError

    def as_logits(self, scores: tf.Tensor, episode: Episode) -> tf.Tensor:
        """The scores over τ, with padded classes ruled out."""
        return geometry.among_classes(scores / self.temperature, episode)

    def classification_loss(
        self, episode: Episode, logits: tf.Tensor, labels: tf.Tensor, weights: tf.Tensor
    ) -> tf.Tensor:
        """Cross-entropy (MELR Eq. 9, EAEN Eq. 8), `[tasks, views]`. `weights` are shaped like `labels`."""
        losses = geometry.cross_entropy(logits, geometry.one_hot_like(labels, logits))
        return geometry.masked_mean(losses * weights, episode.query_mask)

    def centred(self, episode: Episode) -> Episode:
        """The episode less the training mean, at unit length."""
        self.uses_centre = True  # so that training keeps the mean up to date
        return episode._replace(
            support=tf.math.l2_normalize(episode.support - self.centre, axis=-1),
            query=tf.math.l2_normalize(episode.query - self.centre, axis=-1),
        )

    def check(self, episode: Episode) -> None:
        """Raise `UserError` for an episode of NumPy features that the head cannot score."""


def _listed(kind: type) -> HeadEntry:
    """The entry of the nearest class of ours that it descends from."""
    by_class = {entry.path.partition(":")[2]: entry for entry in HEADS.values()}
    for base in kind.__mro__:
        if is_ours(base) and base.__name__ in by_class:
            return by_class[base.__name__]
    return HeadEntry("")
