"""Prototypes refined by the episode's unlabelled items (Ren et al., ICLR 2018)."""

import tensorflow as tf

from fewshot_tf.layers import geometry
from fewshot_tf.layers.heads.head import Head
from pipelines.episode import Episode


class SemiPrototypes(Head):
    """Semi-ProtoNet: one step of soft k-means over the queries and any unlabelled support."""

    transductive = True
    iterations = 1

    def scores(self, episode: Episode) -> tf.Tensor:
        items, known, is_free = geometry.partly_labelled(episode)
        centres = geometry.prototypes(episode)
        for _ in range(self.iterations):
            logits = -geometry.squared_distances(items, centres) / self.temperature
            guessed = tf.nn.softmax(geometry.among_classes(logits, episode))
            centres = geometry.class_means(items, known + guessed * is_free[..., None])
        return -geometry.squared_distances(episode.query, centres)


class SoftKMeans(SemiPrototypes):
    """Several steps, on centred features at unit length, so that one τ suits any backbone."""

    iterations = 5

    def scores(self, episode: Episode) -> tf.Tensor:
        return super().scores(self.centred(episode))
