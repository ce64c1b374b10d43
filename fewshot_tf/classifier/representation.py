"""The backbone's features as the head sees them: centred on the run's training mean, at unit length."""

from dataclasses import dataclass

import numpy as np
import tensorflow as tf

from fewshot_tf.layers.attention import EpisodeAttention
from fewshot_tf.methods.model import FewShotModel


@dataclass(frozen=True, eq=False)
class Representation:
    """A run's attention block comes first, with the keys and targets that it was trained with.

    The examples are its support. A picture attends to them or their prototypes, never to another picture.
    """

    model: FewShotModel
    examples: np.ndarray
    """Their features, `[count, dim]`."""
    labels: np.ndarray
    plain_attention: bool = False
    """Everything attends to the examples, whatever the block says, as in classifiers of format 1."""

    @property
    def attention(self) -> EpisodeAttention | None:
        return self.model.attention if isinstance(self.model.attention, EpisodeAttention) else None

    @property
    def treats_examples_apart(self) -> bool:
        """Whether an example must be held out of the support to look as a new picture would."""
        return self._has("keys", "prototypes") or self._has("targets", "query", "support", "prototypes")

    def of_pictures(self, features: tf.Tensor) -> tf.Tensor:
        is_target = not self._has("targets", "support", "prototypes")
        return tf.math.l2_normalize(self._centred(features, is_target), axis=1)

    def of_examples(self) -> np.ndarray:
        if not self._has("targets", "prototypes"):
            rows = self._centred(self.examples, not self._has("targets", "query"))
        else:  # FEAT adapts only the prototypes, so each class moves as its prototype does
            prototypes = self._prototypes()
            rows = (
                self._centred(prototypes, True).numpy()[self.labels] + self.examples - prototypes[self.labels]
            )
        return tf.math.l2_normalize(rows, axis=1).numpy()

    def with_support(self, kept: np.ndarray) -> np.ndarray:
        """Every example's row, where those of the mask are the support and the rest are new pictures."""
        fold = Representation(self.model, self.examples[kept], self.labels[kept], self.plain_attention)
        rows = np.array(fold.of_pictures(self.examples), np.float64)
        rows[kept] = fold.of_examples()
        return rows

    def _has(self, setting: str, *values: str) -> bool:
        return not self.plain_attention and getattr(self.attention, setting, None) in values

    def _prototypes(self) -> np.ndarray:
        members = np.eye(self.labels.max() + 1, dtype=np.float32)[self.labels].T
        return members @ self.examples / members.sum(axis=1, keepdims=True)

    def _centred(self, features: tf.Tensor, is_target: bool) -> tf.Tensor:
        rows = tf.concat([self.model.head.centre.value[None], features], axis=0)
        if self.attention and is_target:
            keys = self._prototypes() if self._has("keys", "prototypes") else self.examples
            mask = tf.ones([1, len(keys)])
            rows = self.attention.attend(rows[None, None], tf.constant(keys)[None, None], mask)[0][0, 0]
        return rows[1:] - rows[:1]
