"""Heads that give a query the class of the nearest prototype."""

from typing import Any

import keras
import tensorflow as tf

from fewshot_tf.heads.head import Head
from fewshot_tf.layers import geometry
from pipelines.episode import Episode


class Prototypes(Head):
    """Prototypical networks (Snell et al., 2017): minus the squared distance to each class mean.

    Args:
        temperature: τ, which divides the scores.

    Examples:
        >>> episode = fs.Episode.from_arrays([[4, 1], [1, 4]], ["a", "b"], [[1, 3], [3, 1]])
        >>> np.argmax(fs.heads.Prototypes()(episode), axis=-1)
        array([[[1, 0]]])
    """

    def scores(self, episode: Episode) -> tf.Tensor:
        return -geometry.squared_distances(episode.query, geometry.prototypes(episode))


class UnsquaredPrototypes(Prototypes):
    """EAEN's PROTO (Liu and Wang, 2021, Eq. 5–6): minus the plain distance to each class mean.

    Args:
        temperature: τ, which divides the scores.

    Examples:
        >>> episode = fs.Episode.from_arrays([[4, 1], [1, 4]], ["a", "b"], [[1, 3], [3, 1]])
        >>> np.argmax(fs.heads.UnsquaredPrototypes()(episode), axis=-1)
        array([[[1, 0]]])
    """

    def scores(self, episode: Episode) -> tf.Tensor:
        return -tf.sqrt(1e-8 - super().scores(episode))  # at zero the root has no gradient


class SimpleShot(Prototypes):
    """SimpleShot's CL2N (Wang et al., 2019): prototypes of centred features at unit length.

    Args:
        temperature: τ, which divides the scores.

    Examples:
        >>> episode = fs.Episode.from_arrays([[4, 1], [1, 4]], ["a", "b"], [[1, 3], [3, 1]])
        >>> np.argmax(fs.heads.SimpleShot()(episode), axis=-1)
        array([[[1, 0]]])
    """

    def scores(self, episode: Episode) -> tf.Tensor:
        return super().scores(self.centred(episode))


class CosinePrototypes(Head):
    """Meta-Baseline (Chen et al., 2021, Eq. 2): the cosine to each class mean, times a learnt scale.

    Args:
        temperature: τ, which divides the scores.
        first_scale: where the scale starts.

    Examples:
        >>> episode = fs.Episode.from_arrays([[4, 1], [1, 4]], ["a", "b"], [[1, 3], [3, 1]])
        >>> np.argmax(fs.heads.CosinePrototypes()(episode), axis=-1)
        array([[[1, 0]]])
    """

    def __init__(self, temperature: float | None = None, first_scale: float = 10.0, **kwargs: Any) -> None:
        super().__init__(temperature, **kwargs)
        self.scale = self.add_weight((), keras.initializers.Constant(first_scale), name="scale")

    def scores(self, episode: Episode) -> tf.Tensor:
        return self.scale * geometry.cosines(episode.query, geometry.prototypes(episode))
