"""Prototypes rectified by the queries (Liu et al., ECCV 2020), and LaplacianShot (Ziko et al., ICML 2020)."""

from typing import Any

import tensorflow as tf

from fewshot_tf.heads.head import Head
from fewshot_tf.layers import geometry
from pipelines.episode import Episode


class BdCspn(Head):
    """BD-CSPN (Liu et al., 2020): queries shift onto the support's mean, and join their nearest prototype.

    Args:
        temperature: τ, which divides the scores.
        sharpness: ε, which multiplies the cosines that weigh each item.

    Examples:
        >>> episode = fs.Episode.from_arrays([[4, 1], [1, 4]], ["a", "b"], [[1, 3], [3, 1]])
        >>> np.argmax(fs.heads.BdCspn()(episode), axis=-1)
        array([[[1, 0]]])
    """

    transductive = True

    def __init__(self, temperature: float | None = None, sharpness: float = 10.0, **kwargs: Any) -> None:
        super().__init__(temperature, **kwargs)
        self.sharpness = sharpness

    def scores(self, episode: Episode) -> tf.Tensor:
        query, centres = self.rectified(episode)
        return geometry.cosines(query, centres)

    def rectified(self, episode: Episode) -> tuple[tf.Tensor, tf.Tensor]:
        """The shifted queries and the rectified prototypes."""
        episode = self.centred(episode)
        shift = geometry.item_mean(episode.support, episode.support_mask)
        shift -= geometry.item_mean(episode.query, episode.query_mask)
        episode = episode._replace(query=episode.query + shift)
        items, known, is_free = geometry.partly_labelled(episode)
        cosines = geometry.among_classes(geometry.cosines(items, geometry.prototypes(episode)), episode)
        members = known + tf.one_hot(tf.argmax(cosines, -1), tf.shape(known)[-1]) * is_free[..., None]
        # A softmax over the classes, as in Ziko et al.'s code. Over a class's members, as Liu et al. print
        # it, a lone shot would take nearly all the weight from centred queries.
        confidences = tf.reduce_sum(members * tf.nn.softmax(self.sharpness * cosines), -1, keepdims=True)
        return episode.query, geometry.class_means(items * confidences, members)


class LaplacianShot(BdCspn):
    """LaplacianShot (Ziko et al., 2020): `BdCspn`, with neighbouring queries drawn to the same label.

    Args:
        temperature: τ, which divides the scores.
        iterations: updates of the queries' labels.
        neighbours: how many other queries draw each one.
        smoothing: λ, how strongly they do.

    Examples:
        >>> episode = fs.Episode.from_arrays([[4, 1], [1, 4]], ["a", "b"], [[1, 3], [3, 1]])
        >>> np.argmax(fs.heads.LaplacianShot(neighbours=1)(episode), axis=-1)
        array([[[1, 0]]])
    """

    def __init__(
        self,
        temperature: float | None = None,
        iterations: int = 20,
        neighbours: int = 2,
        smoothing: float = 0.7,
        **kwargs: Any,
    ) -> None:
        super().__init__(temperature, **kwargs)
        self.iterations = iterations
        self.neighbours = neighbours
        self.smoothing = smoothing

    def scores(self, episode: Episode) -> tf.Tensor:
        query, centres = self.rectified(episode)
        unary = geometry.among_classes(-geometry.squared_distances(query, centres), episode)
        count = tf.shape(query)[2]
        others = episode.query_mask[..., None, :] * (1 - tf.eye(count))
        closeness = geometry.masked(-geometry.squared_distances(query, query), others)
        farthest = tf.math.top_k(closeness, tf.minimum(self.neighbours, count)).values[..., -1:]
        affinity = self.smoothing * tf.cast(closeness >= farthest, tf.float32) * others
        logits = unary
        for _ in range(self.iterations):
            logits = unary + affinity @ tf.nn.softmax(logits)
        return logits
