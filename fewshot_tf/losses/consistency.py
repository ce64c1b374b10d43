"""MELR's cross-episode consistency regularisation (CECR) and the paper's alternatives to it."""

from collections.abc import Callable
from typing import Any

import tensorflow as tf

from fewshot_tf.heads.head import Head
from fewshot_tf.layers import geometry
from fewshot_tf.losses.episode_loss import EpisodeLoss
from pipelines.episode import Episode
from pipelines.errors import UserError, one_of


class Consistency(EpisodeLoss):
    """CECR (Fei et al., ICLR 2021, Eq. 7): how far the other views' classifiers are from the best one.

    Each view's support classifies the queries of all views.

    Args:
        weight: λ.
        temperature: T, which divides the head's raw scores. By default it is the head's τ, so that the
            loss compares the views' logits. The paper's 128 flattens Conv4's scores to next to nothing.
        kind: "kd" (Eq. 8), "negcos" (Eq. 11), "l2" (Eq. 12) or "symkl" (Eq. 13).
        standardise: give each query's scores a deviation of 1 first (Sun et al., 2024), so that one T suits
            features of any scale. T is then 1 by default.
        teacher: "best" is the most accurate view, and of equals the first. "first" is always the first
            view, which `spoil` leaves clean.

    Examples:
        >>> pairs = fs.episode_dataset(np.eye(2).repeat(4, axis=0), list("aaaabbbb"), way=2, query=1, views=2)
        >>> episode, labels = next(iter(pairs))
        >>> loss = fs.losses.Consistency(kind="negcos")
        >>> round(float(loss(episode, labels, head=fs.heads.Prototypes())[0]), 3)  # the two views agree
        -1.0
    """

    needs_pairs = True

    def __init__(
        self,
        weight: float = 1.0,
        temperature: float | None = None,
        kind: str = "kd",
        standardise: bool = False,
        teacher: str = "best",
        **kwargs: Any,
    ) -> None:
        super().__init__(weight, **kwargs)
        self.temperature = temperature
        self.kind = one_of("kind", kind, _GAPS)
        self.standardise = standardise
        self.teacher = one_of("teacher", teacher, ("best", "first"))
        self.idle_arguments = () if kind in ("kd", "symkl") else ("temperature",)

    def call(self, episode: Episode, labels: tf.Tensor, *, head: Head, training: bool = False) -> tf.Tensor:
        views = episode.query.shape[1]
        if views == 1 and training:
            raise UserError(
                "CECR compares the classifiers of two episodes, and a task has one. Pass `views=2`."
            )

        def merged(tensor: tf.Tensor) -> tf.Tensor:
            return tf.repeat(tf.concat(tf.unstack(tensor, views, axis=1), axis=1)[:, None], views, axis=1)

        mask = merged(episode.query_mask)
        logits = head(episode._replace(query=merged(episode.query), query_mask=mask), training=False)
        is_teacher = self._teachers(logits, merged(labels), mask)
        tau = head.temperature  # T divides raw scores, so τ is taken back out of the logits
        if self.standardise:
            logits, tau = _standardised(logits, episode), 1.0
        teacher = tf.reduce_sum(logits * is_teacher[..., None, None], axis=1, keepdims=True)
        gaps = _GAPS[self.kind](teacher, logits, tau, self.temperature or tau)
        return geometry.masked_mean(geometry.masked_mean(gaps, mask), 1 - is_teacher)

    def _teachers(self, logits: tf.Tensor, labels: tf.Tensor, mask: tf.Tensor) -> tf.Tensor:
        """One-hot `[tasks, views]`."""
        views = logits.shape[1]
        if self.teacher == "first":
            return tf.one_hot(tf.zeros(tf.shape(logits)[:1], tf.int32), views)
        correct = tf.cast(tf.argmax(logits, -1, labels.dtype) == labels, tf.float32)
        # argmax leaves ties to the device; the fraction settles them.
        merit = tf.reduce_sum(correct * mask, axis=-1) - tf.range(views, dtype=tf.float32) / views
        return tf.one_hot(tf.argmax(merit, axis=1), views)


def _standardised(logits: tf.Tensor, episode: Episode) -> tf.Tensor:
    present = geometry.class_mask(episode)[..., None, :]
    centred = (logits - geometry.masked_mean(logits, present)[..., None]) * present
    variance = geometry.masked_mean(tf.square(centred), present)[..., None]
    return geometry.among_classes(centred * tf.math.rsqrt(variance + 1e-12), episode)


def _distillation(teacher: tf.Tensor, student: tf.Tensor, tau: float, temperature: float) -> tf.Tensor:
    """Eq. 8. The teacher is a fixed target."""
    targets = tf.stop_gradient(tf.nn.softmax(teacher * tau / temperature))
    return geometry.cross_entropy(student * tau / temperature, targets)


def _negative_cosine(teacher: tf.Tensor, student: tf.Tensor, *_: float) -> tf.Tensor:
    """Eq. 11."""
    first, second = (tf.math.l2_normalize(tf.nn.softmax(logits), axis=-1) for logits in (teacher, student))
    return -tf.reduce_sum(first * second, axis=-1)


def _l2(teacher: tf.Tensor, student: tf.Tensor, *_: float) -> tf.Tensor:
    """Eq. 12, kept off zero, where the root has no gradient."""
    return tf.sqrt(tf.reduce_sum(tf.square(tf.nn.softmax(teacher) - tf.nn.softmax(student)), axis=-1) + 1e-12)


def _symmetric_kl(teacher: tf.Tensor, student: tf.Tensor, tau: float, temperature: float) -> tf.Tensor:
    """Eq. 13, where T divides only the second argument of each divergence."""

    def divergence(first: tf.Tensor, second: tf.Tensor) -> tf.Tensor:
        log_ratio = tf.nn.log_softmax(first * tau) - tf.nn.log_softmax(second * tau / temperature)
        return tf.reduce_sum(tf.nn.softmax(first * tau) * log_ratio, axis=-1)

    return divergence(teacher, student) + divergence(student, teacher)


_GAPS: dict[str, Callable[..., tf.Tensor]] = {
    "kd": _distillation,
    "negcos": _negative_cosine,
    "l2": _l2,
    "symkl": _symmetric_kl,
}
