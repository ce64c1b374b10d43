"""PT-MAP (Hu, Gripon and Pateux, 2021): a power transform, then prototypes moved by optimal transport."""

from typing import Any

import tensorflow as tf

from fewshot_tf.heads.head import Head
from fewshot_tf.layers import geometry
from pipelines.episode import Episode
from pipelines.errors import UserError

SINKHORN_TOLERANCE = 1e-4
MOST_SINKHORN_ITERATIONS = 1000
NEGATIVE_FEATURES = (
    "pt-map takes the square root of the features, and this backbone gives negative ones. "
    "Use a backbone that ends in ReLU, such as conv4-64 or resnet18, or another `head`."
)


class PtMap(Head):
    """PT-MAP (Hu et al., 2021): a power transform, then prototypes moved by optimal transport.

    It assumes equally many queries a class, and loses much when they are not. Features must not be negative.

    Args:
        temperature: τ, which divides the scores.
        iterations: how often the prototypes move.
        rate: the share of the way that they go each time.
        sharpness: λ, the inverse of the transport's entropy weight.

    Examples:
        >>> episode = fs.Episode.from_arrays([[4, 1], [1, 4]], ["a", "b"], [[1, 3], [3, 1]])
        >>> np.argmax(fs.heads.PtMap()(episode), axis=-1)
        array([[[1, 0]]])
    """

    transductive = True

    def __init__(
        self,
        temperature: float | None = None,
        iterations: int = 20,
        rate: float = 0.2,
        sharpness: float = 10.0,
        **kwargs: Any,
    ) -> None:
        super().__init__(temperature, **kwargs)
        self.iterations = iterations
        self.rate = rate
        self.sharpness = sharpness

    def check(self, episode: Episode) -> None:
        if min(episode.support.min(), episode.query.min()) < 0:
            raise UserError(NEGATIVE_FEATURES)

    def scores(self, episode: Episode) -> tf.Tensor:
        lowest = tf.reduce_min(geometry.all_items(episode)[0])
        with tf.control_dependencies([tf.Assert(lowest >= 0, [NEGATIVE_FEATURES])]):
            episode = episode._replace(
                support=self.transform(episode.support, episode.support_mask),
                query=self.transform(episode.query, episode.query_mask),
            )
        present = geometry.class_mask(episode)[..., None]
        mask = episode.query_mask[..., None, :]
        quota = geometry.shares(present[..., 0])[..., None] * tf.reduce_sum(mask, axis=-1, keepdims=True)
        support_sums = tf.matmul(episode.support_labels, episode.support, transpose_a=True)
        members = tf.reduce_sum(episode.support_labels, axis=2)[..., None] + quota

        def transport(centres: tf.Tensor, scales: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
            # Each query's own length cancels in the plan, so only the centres' is taken off.
            closeness = 2 * tf.matmul(centres, episode.query, transpose_b=True)
            closeness -= tf.reduce_sum(tf.square(centres), axis=-1, keepdims=True)
            return _sinkhorn(tf.exp(self.sharpness * closeness) * present, mask, quota, scales)

        def move(centres: tf.Tensor, scales: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
            plan, scales = transport(centres, scales)
            target = tf.math.divide_no_nan(support_sums + plan @ episode.query, members)
            return tf.ensure_shape(centres + self.rate * (target - centres), centres.shape), scales

        start = (geometry.prototypes(episode), present)
        centres, scales = tf.while_loop(lambda *_: True, move, start, maximum_iterations=self.iterations)
        plan, _ = transport(centres, scales)
        return tf.math.log(tf.linalg.matrix_transpose(plan) + 1e-12)

    def transform(self, features: tf.Tensor, mask: tf.Tensor) -> tf.Tensor:
        """Square root and unit length; then, as in the authors' code, centred on the set's own mean."""
        features = tf.math.l2_normalize(tf.sqrt(features + 1e-6), axis=-1)
        return tf.math.l2_normalize(features - geometry.item_mean(features, mask), axis=-1)


def _sinkhorn(
    kernel: tf.Tensor, mask: tf.Tensor, quota: tf.Tensor, scales: tf.Tensor
) -> tuple[tf.Tensor, tf.Tensor]:
    """The plan `[..., way, queries]` whose columns sum to 1 and rows to `quota`, and its row scales.

    The scales of the last plan are nearly right for the next, so it starts from them.
    """

    def column_scales(rows: tf.Tensor) -> tf.Tensor:
        return mask / tf.reduce_sum(kernel * rows, axis=-2, keepdims=True)

    def balance(rows: tf.Tensor, _: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
        sums = tf.reduce_sum(kernel * column_scales(rows), axis=-1, keepdims=True)
        error = tf.reduce_max(tf.abs(rows * sums - quota) / (quota + 1e-12))
        return tf.ensure_shape(tf.math.divide_no_nan(quota, sums), scales.shape), error

    scales, _ = tf.while_loop(
        lambda _, error: error > SINKHORN_TOLERANCE,
        balance,
        (scales, tf.constant(1.0)),
        maximum_iterations=MOST_SINKHORN_ITERATIONS,
    )
    return kernel * scales * column_scales(scales), scales
