"""FRN's auxiliary loss."""

from typing import Any

import tensorflow as tf

from fewshot_tf.layers import geometry
from fewshot_tf.losses.episode_loss import EpisodeLoss
from pipelines.episode import Episode


class Orthogonality(EpisodeLoss):
    """FRN's (Wertheimer et al., 2021): the mean squared cosine between support places of different classes.

    It needs a head that reads maps.

    Args:
        weight: multiplies it in the total loss.

    Examples:
        >>> maps = np.eye(2)[:, None, None]
        >>> fs.losses.Orthogonality()(fs.Episode.from_arrays(maps, ["a", "b"], maps), None).numpy().tolist()
        [0.0]
    """

    def __init__(self, weight: float = 0.03, **kwargs: Any) -> None:
        super().__init__(weight, **kwargs)

    def call(self, episode: Episode, labels: tf.Tensor) -> tf.Tensor:
        support = tf.math.l2_normalize(geometry.places(episode.support), axis=-1)
        grams = geometry.class_grams(support, episode.support_labels)
        counts = support.shape[-2] * tf.reduce_sum(episode.support_labels, axis=2)

        def between_classes(values: tf.Tensor) -> tf.Tensor:
            """The sum of ⟨valueᵢ, valueⱼ⟩ over i ≠ j."""
            products = tf.square(tf.reduce_sum(values, axis=2)) - tf.reduce_sum(tf.square(values), axis=2)
            return tf.reduce_sum(products, axis=[2, 3])

        return tf.reduce_mean(between_classes(grams) / between_classes(counts[..., None, None]), axis=1)
