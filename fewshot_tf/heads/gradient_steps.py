"""Heads that take a few steps of gradient descent on the support, and are trained through them.

Their last layer starts at zero (Kao et al., 2022), not from learnt weights, so that any way will do and no
class has a place of its own.
"""

import itertools
from typing import Any

import keras
import tensorflow as tf

from fewshot_tf.heads.head import Head
from fewshot_tf.kernels.library import are_allowed, own_kernels
from fewshot_tf.layers import geometry
from pipelines.episode import Episode


class Anil(Head):
    """ANIL (Raghu et al., 2020): MAML whose inner steps change only the last, linear layer.

    Args:
        temperature: τ, which divides the scores.
        steps: of gradient descent on the support.
        rate: α, their learning rate.
        second_order: False treats their gradients as constants.

    Examples:
        >>> episode = fs.Episode.from_arrays([[4, 1], [1, 4]], ["a", "b"], [[1, 3], [3, 1]])
        >>> np.argmax(fs.heads.Anil()(episode), axis=-1)
        array([[[1, 0]]])
    """

    def __init__(
        self,
        temperature: float | None = None,
        steps: int = 5,
        rate: float = 0.01,
        second_order: bool = True,
        **kwargs: Any,
    ) -> None:
        super().__init__(temperature, **kwargs)
        self.steps = steps
        self.rate = rate
        self.second_order = second_order

    def scores(self, episode: Episode) -> tf.Tensor:
        support = _with_ones(episode.support)
        layer = tf.zeros_like(tf.matmul(support, episode.support_labels, transpose_a=True))
        for _ in range(self.steps):
            errors = _errors(support @ layer, episode.support_labels)
            layer = self.stepped(layer, tf.matmul(support, errors, transpose_a=True))
        return _with_ones(episode.query) @ layer

    def stepped(self, weight: tf.Tensor, gradient: tf.Tensor) -> tf.Tensor:
        """θ − α∇L: line 6 of MAML's Algorithm 1."""
        return weight - self.rate * (gradient if self.second_order else tf.stop_gradient(gradient))


class Maml(Anil):
    """MAML (Finn et al., 2017): the inner steps change the backbone too.

    Batch normalisation keeps its stored statistics throughout. The authors' code takes them from the
    queries, which makes it transductive.

    Args:
        temperature: τ, which divides the scores.
        steps: of gradient descent on the support.
        rate: α, their learning rate.
        second_order: False treats their gradients as constants.

    Examples:
        >>> model = fs.FewShotModel(backbone=fs.backbones.Conv4(), head=fs.heads.Maml(steps=2))
        >>> pictures = 255 * np.random.rand(3, 16, 16, 3)
        >>> model(fs.Episode.from_arrays(pictures[:2], ["a", "b"], pictures[2:])).logits.shape
        TensorShape([1, 1, 1, 2])
    """

    reads = "pictures"

    def call(self, episode: Episode, *, embedding: Any, training: bool = False) -> tf.Tensor:  # type: ignore[override]
        if not hasattr(self, "_is_adapted"):  # settled once, so that freezing the backbone changes no answer
            self._is_adapted = tuple(weight.trainable for weight in embedding.backbone.weights)
        scores = geometry.each_view(
            lambda support, labels, query: self._adapted_scores(embedding, support, labels, query, training),
            episode.support,
            episode.support_labels,
            episode.query,
        )
        return self.as_logits(scores, episode)

    def _adapted_scores(
        self, embedding: Any, support: tf.Tensor, labels: tf.Tensor, query: tf.Tensor, training: bool
    ) -> tf.Tensor:
        weights = list(itertools.compress(embedding.backbone.weights, self._is_adapted))

        def features(pictures: tf.Tensor, values: list[tf.Tensor]) -> tf.Tensor:
            with keras.StatelessScope(list(zip(weights, values, strict=True))):
                return _with_ones(embedding.vectors(pictures))

        values = [tf.convert_to_tensor(weight) for weight in weights]
        # The layer is zero in the first step, so that step leaves the backbone as it is.
        vectors = features(support, values)
        errors = _errors(tf.zeros_like(labels), labels)
        layer = self.stepped(0.0, tf.matmul(vectors, errors, transpose_a=True))
        takes_kernels = are_allowed() and not (training and self.second_order)
        for _ in range(self.steps - 1):
            with tf.GradientTape(watch_accessed_variables=False) as tape, own_kernels(takes_kernels):
                tape.watch([layer, *values])
                logits = features(support, values) @ layer
            gradients = tape.gradient(logits, [layer, *values], _errors(logits, labels), "zero")
            layer, *values = map(self.stepped, [layer, *values], gradients)
        return features(query, values) @ layer


def _with_ones(vectors: tf.Tensor) -> tf.Tensor:
    """So that the layer's last row is its bias."""
    return tf.concat([vectors, tf.ones_like(vectors[..., :1])], axis=-1)


def _errors(logits: tf.Tensor, labels: tf.Tensor) -> tf.Tensor:
    """The gradient of the labelled support's mean cross-entropy by its logits."""
    chances = tf.nn.softmax(geometry.masked(logits, tf.reduce_max(labels, axis=-2, keepdims=True)))
    return (chances - labels) * geometry.shares(tf.reduce_sum(labels, axis=-1))[..., None]
