"""What all heads share."""

from typing import Any

import keras
import tensorflow as tf

from fewshot_tf.layers import geometry
from pipelines.episode import Episode


class Head(keras.layers.Layer):
    """An `Episode` of features to logits, `[tasks, views, queries, way]`. Subclasses write `scores`.

    Every head carries `centre`, the mean feature of the training classes, so that a centred head can
    take the place of any other without the training data.
    """

    transductive = order_sensitive = fixed_size = False

    def __init__(self, temperature: float = 1.0, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.temperature = temperature

    def build(self, episode_shape: Episode) -> None:
        self.centre = self.add_weight((episode_shape.support[-1],), "zeros", trainable=False, name="centre")

    def call(self, episode: Episode) -> tf.Tensor:
        return geometry.among_classes(self.scores(episode) / self.temperature, episode)

    def scores(self, episode: Episode) -> tf.Tensor:
        """The logits before τ divides them."""
        raise NotImplementedError

    def classification_loss(self, episode: Episode, logits: tf.Tensor, labels: tf.Tensor) -> tf.Tensor:
        """MELR Eq. 9 and EAEN Eq. 8, for each view: `[tasks, views]`."""
        losses = geometry.cross_entropy(logits, tf.one_hot(labels, logits.shape[-1]))
        return geometry.masked_mean(losses, episode.query_mask)

    def centred(self, episode: Episode) -> Episode:
        """The episode less the training mean, at unit length."""
        return episode._replace(
            support=tf.math.l2_normalize(episode.support - self.centre, axis=-1),
            query=tf.math.l2_normalize(episode.query - self.centre, axis=-1),
        )
