"""Prototypes refined by the episode's unlabelled items (Ren et al., ICLR 2018)."""

from typing import Any

import tensorflow as tf

from fewshot_tf.heads.head import Head
from fewshot_tf.layers import geometry
from pipelines.episode import Episode


class SemiPrototypes(Head):
    """Semi-ProtoNet (Ren et al., 2018): soft k-means over the queries and any unlabelled support.

    Args:
        temperature: τ, which divides the scores.
        iterations: steps of k-means.

    Examples:
        >>> episode = fs.Episode.from_arrays([[4, 1], [1, 4]], ["a", "b"], [[1, 3], [3, 1]])
        >>> np.argmax(fs.heads.SemiPrototypes()(episode), axis=-1)
        array([[[1, 0]]])
    """

    transductive = True

    def __init__(self, temperature: float | None = None, iterations: int = 1, **kwargs: Any) -> None:
        super().__init__(temperature, **kwargs)
        self.iterations = iterations

    def scores(self, episode: Episode) -> tf.Tensor:
        items, known, is_free = geometry.partly_labelled(episode)
        centres = geometry.prototypes(episode)
        for _ in range(self.iterations):
            logits = -geometry.squared_distances(items, centres) / self.temperature
            guessed = tf.nn.softmax(geometry.among_classes(logits, episode))
            centres = geometry.class_means(items, known + guessed * is_free[..., None])
        return -geometry.squared_distances(episode.query, centres)


class SoftKMeans(SemiPrototypes):
    """Soft k-means (Ren et al., 2018) on centred features at unit length, so that one τ suits any backbone.

    Args:
        temperature: τ, which divides the scores.
        iterations: steps of k-means.

    Examples:
        >>> episode = fs.Episode.from_arrays([[4, 1], [1, 4]], ["a", "b"], [[1, 3], [3, 1]])
        >>> np.argmax(fs.heads.SoftKMeans()(episode), axis=-1)
        array([[[1, 0]]])
    """

    def __init__(self, temperature: float | None = None, iterations: int = 5, **kwargs: Any) -> None:
        super().__init__(temperature, iterations, **kwargs)

    def scores(self, episode: Episode) -> tf.Tensor:
        return super().scores(self.centred(episode))
