"""Cosines in a metric that is read off the training classes."""

from typing import Any

import numpy as np
import tensorflow as tf

from fewshot_tf.heads.head import Head
from fewshot_tf.layers import geometry
from pipelines.episode import Episode

WITHIN_AXES = 128
BETWEEN_AXES = 64


class ClassScatter(Head):
    """Cosines to the prototypes, discounting how pictures differ within the training classes.

    That is within-class covariance normalisation (Hatch et al., 2006). The directions in which those classes
    differ from each other then count a little more. Training keeps both up to date, as it does `centre`.

    Args:
        temperature: τ, which divides the scores.
        floor: axes with less than this share of the largest variance within classes are mostly left alone.
        between: the share of the cosine that comes from the directions between classes.
        fades_after: with more shots than this, `between` shrinks in proportion; 0 is never.
        support_centring: how much of the support's mean is taken from every item.

    Examples:
        >>> episode = fs.Episode.from_arrays([[4, 1], [1, 4]], ["a", "b"], [[1, 3], [3, 1]])
        >>> np.argmax(fs.heads.ClassScatter()(episode), axis=-1)
        array([[[1, 0]]])
    """

    def __init__(
        self,
        temperature: float | None = 0.1,
        floor: float = 0.02,
        between: float = 0.22,
        fades_after: int = 0,
        support_centring: float = 0.5,
        **kwargs: Any,
    ) -> None:
        super().__init__(temperature, **kwargs)
        self.floor = floor
        self.between = between
        self.fades_after = fades_after
        self.support_centring = support_centring
        self.uses_centre = True

    def add_centre(self, dim: int) -> None:
        if not hasattr(self, "centre"):
            self.within_axes = self.add_weight(
                (dim, WITHIN_AXES), "zeros", trainable=False, name="within_axes"
            )
            self.between_axes = self.add_weight(
                (dim, BETWEEN_AXES), "zeros", trainable=False, name="between_axes"
            )
        super().add_centre(dim)

    def calibrate(self, features: np.ndarray, classes: np.ndarray) -> None:
        super().calibrate(features, classes)
        rows = np.asarray(tf.math.l2_normalize(features - self.centre, axis=-1))
        numbers = np.unique(classes, return_inverse=True)[1]
        means = np.asarray(tf.math.unsorted_segment_mean(rows, numbers, numbers.max() + 1))
        axes, lengths = _main_axes(rows - means[numbers], WITHIN_AXES)
        shrunk = (1 + np.square(lengths / max(lengths[0], 1e-6)) / self.floor) ** -0.5
        self.within_axes.assign(axes * np.sqrt(1 - shrunk))
        axes, lengths = _main_axes(np.asarray(self._whitened(means)), BETWEEN_AXES)
        self.between_axes.assign(axes * lengths)

    def scores(self, episode: Episode) -> tf.Tensor:
        share = self.between * tf.ones_like(episode.support_mask[..., :1, None])
        if self.fades_after:
            counts = tf.reduce_sum(episode.support_labels, axis=2)
            shots = geometry.masked_mean(counts, geometry.class_mask(episode))[..., None, None]
            share *= self.fades_after / tf.maximum(shots, self.fades_after)
        episode = geometry.with_items(self.centred(episode), self._in_metric)
        is_whitened_column = tf.range(episode.query.shape[-1]) < self.centre.shape[0]
        weights = tf.sqrt(tf.where(is_whitened_column, 1 - share, share))
        episode = episode._replace(support=weights * episode.support, query=weights * episode.query)
        shift = self.support_centring * geometry.item_mean(episode.support, episode.support_mask)
        return geometry.cosines(episode.query - shift, geometry.prototypes(episode) - shift)

    def _whitened(self, rows: tf.Tensor) -> tf.Tensor:
        return rows - tf.matmul(tf.matmul(rows, self.within_axes), self.within_axes, transpose_b=True)

    def _in_metric(self, rows: tf.Tensor) -> tf.Tensor:
        """The whitened rows, followed by their parts along the directions between classes."""
        rows = tf.math.l2_normalize(self._whitened(rows), axis=-1)
        between = tf.math.l2_normalize(tf.matmul(rows, self.between_axes), axis=-1)
        return tf.concat([rows, between], axis=-1)


def _main_axes(rows: np.ndarray, count: int) -> tuple[np.ndarray, np.ndarray]:
    """`[dim, count]` and their singular values, with zeros past the rows' rank."""
    from sklearn.utils.extmath import randomized_svd

    _, lengths, axes = randomized_svd(rows, min(count, *rows.shape), n_iter=3, random_state=0)
    missing = count - len(lengths)
    return np.pad(axes.T, [(0, 0), (0, missing)]), np.pad(lengths, (0, missing))
