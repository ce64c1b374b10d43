"""Comparing a picture's local descriptors with all those of a class."""

from typing import Any

import tensorflow as tf

from fewshot_tf.heads.head import Head
from fewshot_tf.layers import geometry
from pipelines.episode import Episode


class LocalNeighbours(Head):
    """DN4 (Li et al., 2019, Eq. 2): each place of a query's map finds its nearest places in each class.

    The cosines are averaged, where the paper sums them, so that τ suits a map of any size.

    Args:
        temperature: τ, which divides the scores.
        neighbours: k.

    Examples:
        >>> maps = np.random.rand(2, 5, 5, 8)
        >>> episode = fs.Episode.from_arrays(maps, ["a", "b"], maps[::-1])
        >>> np.argmax(fs.heads.LocalNeighbours(neighbours=1)(episode), axis=-1)
        array([[[1, 0]]])
    """

    reads = "maps"

    def __init__(self, temperature: float | None = 0.03, neighbours: int = 3, **kwargs: Any) -> None:
        super().__init__(temperature, **kwargs)
        self.neighbours = neighbours

    def scores(self, episode: Episode) -> tf.Tensor:
        support = tf.math.l2_normalize(geometry.places(episode.support), -1)
        query = tf.math.l2_normalize(geometry.places(episode.query), -1)
        shots, is_shot = geometry.by_class(support, episode.support_labels)
        is_real = tf.repeat(is_shot, support.shape[-2], axis=-1)  # [tasks, views, way, descriptors]
        pool = tf.reshape(shots, tf.concat([tf.shape(is_real), support.shape[-1:]], axis=0))
        cosines = geometry.masked(tf.einsum("tvqpd,tvcnd->tvqpcn", query, pool), is_real[:, :, None, None])
        nearest = tf.math.top_k(cosines, tf.minimum(self.neighbours, tf.shape(cosines)[-1])).values
        is_cosine = tf.cast(nearest > -2, tf.float32)  # and no padding, which a small class may have
        return tf.reduce_mean(geometry.masked_mean(nearest, is_cosine), axis=3)
