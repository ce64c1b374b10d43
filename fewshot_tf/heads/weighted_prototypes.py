"""Prototypes in which a shot counts for less if it disagrees with its class."""

import math
from typing import Any

import keras
import tensorflow as tf

from fewshot_tf.heads.head import Head
from fewshot_tf.heads.memberships import Doubt, memberships
from fewshot_tf.layers import geometry
from pipelines.episode import Episode


class WeightedPrototypes(Head):
    """Our head for `spoil`: prototypes with a weight for each shot. It learns how readily to doubt a label.

    The weights are those of the `Robust` head, but its constants are trained, and adapters may precede it.
    With one shot a class, it is `Prototypes`.

    Args:
        temperature: τ, which divides the scores.
        iterations: rounds of weighing the shots.
        full_doubt_share: the weights count in full if this share of the episode's labels seems wrong. With
            fewer, they are moved back towards the labels, which spares clean episodes. It was chosen on
            miniImageNet's validation classes.

    Examples:
        >>> shots = [[4, 1], [5, 1], [1, 4], [0, 4], [1, 5]]  # the third is mislabelled
        >>> episode = fs.Episode.from_arrays(shots, list("aaabb"), [[2.0, 3.0]])
        >>> np.argmax(fs.heads.Prototypes()(episode), axis=-1)
        array([[[0]]])
        >>> np.argmax(fs.heads.WeightedPrototypes()(episode), axis=-1)
        array([[[1]]])
    """

    def __init__(
        self,
        temperature: float | None = None,
        iterations: int = 8,
        full_doubt_share: float = 0.3,
        **kwargs: Any,
    ) -> None:
        super().__init__(temperature, **kwargs)
        self.iterations = iterations
        self.full_doubt_share = full_doubt_share

    def build(self, episode_shape: Episode) -> None:
        super().build(episode_shape)

        def scalar(name: str, value: float) -> keras.Variable:
            return self.add_weight((), keras.initializers.Constant(value), name=name)

        start = Doubt()
        self.wrong_share_logit = scalar("wrong_share_logit", -math.log(1 / start.wrong_share - 1))
        self.log_prior_strength = scalar("log_prior_strength", math.log(start.prior_strength))
        self.log_sharpness = scalar("log_sharpness", math.log(start.sharpness))
        self.log_shrinkage = scalar("log_shrinkage", math.log(start.shrinkage))

    def scores(self, episode: Episode) -> tf.Tensor:
        doubt = Doubt(
            wrong_share=tf.sigmoid(self.wrong_share_logit),
            prior_strength=tf.exp(self.log_prior_strength),
            sharpness=tf.exp(self.log_sharpness),
            shrinkage=tf.exp(self.log_shrinkage),
        )
        centred = episode.support - geometry.item_mean(episode.support, episode.support_mask)
        directions = tf.math.l2_normalize(centred, axis=-1)
        labels = episode.support_labels
        weights = memberships(directions, labels, doubt, self.iterations)

        wrong_count = tf.reduce_sum(weights * (1 - labels), axis=[2, 3], keepdims=True)
        wrong_share = tf.math.divide_no_nan(wrong_count, tf.reduce_sum(labels, axis=[2, 3], keepdims=True))
        strength = tf.minimum(wrong_share / self.full_doubt_share, 1.0)
        weights = strength * weights + (1 - strength) * labels
        return -geometry.squared_distances(episode.query, geometry.class_means(episode.support, weights))
