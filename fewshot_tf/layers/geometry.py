"""Distances, class means and masks, for writing adapters and heads.

Examples:
    >>> episode = fs.Episode.from_arrays([[4, 0], [2, 0], [0, 1]], ["a", "a", "b"], [[3, 0]])
    >>> centres = fs.layers.geometry.prototypes(episode)
    >>> fs.layers.geometry.squared_distances(episode.query, centres).numpy().tolist()
    [[[[0.0, 10.0]]]]
"""

from collections.abc import Callable

import numpy as np
import tensorflow as tf

from pipelines.episode import Episode

__all__ = [
    "all_items",
    "among_classes",
    "by_class",
    "class_mask",
    "class_means",
    "cosines",
    "cross_entropy",
    "each_view",
    "item_mean",
    "masked",
    "masked_mean",
    "one_hot_like",
    "partly_labelled",
    "places",
    "prototypes",
    "split_items",
    "squared_distances",
    "with_items",
]

MASKED = -1e9


def squared_distances(points: tf.Tensor, others: tf.Tensor) -> tf.Tensor:
    """`[..., points, dim]` and `[..., others, dim]` to `[..., points, others]`."""
    lengths = tf.reduce_sum(tf.square(points), -1)[..., :, None]
    other_lengths = tf.reduce_sum(tf.square(others), -1)[..., None, :]
    return tf.maximum(lengths + other_lengths - 2 * tf.matmul(points, others, transpose_b=True), 0.0)


def cosines(points: tf.Tensor, others: tf.Tensor) -> tf.Tensor:
    """`[..., points, dim]` and `[..., others, dim]` to `[..., points, others]`."""
    return tf.matmul(tf.math.l2_normalize(points, -1), tf.math.l2_normalize(others, -1), transpose_b=True)


def item_mean(features: tf.Tensor, mask: tf.Tensor) -> tf.Tensor:
    """The mean of the real items: `[..., 1, dim]`."""
    return class_means(features, mask[..., None])


def class_means(features: tf.Tensor, weights: tf.Tensor) -> tf.Tensor:
    """`[..., items, dim]` weighted by `[..., items, way]`, to `[..., way, dim]`."""
    totals = tf.reduce_sum(weights, axis=-2)[..., None]
    return tf.math.divide_no_nan(tf.matmul(weights, features, transpose_a=True), totals)


def prototypes(episode: Episode) -> tf.Tensor:
    """The mean of each class's labelled support: `[tasks, views, way, *item]`."""
    support, item = episode.support, episode.support.shape[3:]
    if len(item) == 1:
        return class_means(support, episode.support_labels)
    rows = tf.reshape(support, tf.concat([tf.shape(support)[:3], [np.prod(item)]], axis=0))
    means = class_means(rows, episode.support_labels)
    return tf.reshape(means, tf.concat([tf.shape(means)[:3], item], axis=0))


def places(maps: tf.Tensor) -> tf.Tensor:
    """`[..., rows, columns, channels]` to `[..., places, channels]`."""
    *leading, rows, columns, channels = maps.shape
    flat = tf.reshape(maps, tf.concat([tf.shape(maps)[:-3], [rows * columns, channels]], axis=0))
    return tf.ensure_shape(flat, [*leading, rows * columns, channels])


def class_grams(support: tf.Tensor, labels: tf.Tensor) -> tf.Tensor:
    """SᵀS of each class's places, from `[tasks, views, supports, places, dim]`: `[..., way, dim, dim]`."""
    return tf.einsum("tvsc,tvsij->tvcij", labels, tf.matmul(support, support, transpose_a=True))


def by_class(support: tf.Tensor, labels: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
    """Each class's shots, `[tasks, views, way, most shots, *item]`, and a mask of the real ones."""
    members = tf.linalg.matrix_transpose(labels)
    mask, shots = tf.math.top_k(members, tf.cast(tf.reduce_max(tf.reduce_sum(members, -1)), tf.int32))
    return tf.gather(support, shots, batch_dims=2), mask


def each_view(function: Callable[..., tf.Tensor], *tensors: tf.Tensor) -> tf.Tensor:
    """The function's float32 result for each task and view in turn, for what cannot be batched."""
    tasks, views = tensors[0].shape[:2]

    def of_task(parts: list[tf.Tensor]) -> tf.Tensor:
        return tf.stack([function(*(part[view] for part in parts)) for view in range(views)])

    if tasks is None:
        return tf.map_fn(of_task, list(tensors), fn_output_signature=tf.float32, parallel_iterations=1)
    # Unrolled where it can be, since a loop's second derivative is slow to trace.
    return tf.stack([of_task([tensor[task] for tensor in tensors]) for task in range(tasks)])


def class_mask(episode: Episode) -> tf.Tensor:
    """1 for each class with labelled support, 0 for a padded one: `[tasks, views, way]`."""
    return tf.reduce_max(episode.support_labels, axis=-2)


def masked(scores: tf.Tensor, mask: tf.Tensor) -> tf.Tensor:
    """Scores that a softmax ignores wherever the mask is 0."""
    return tf.where(mask > 0, scores, MASKED)


def among_classes(scores: tf.Tensor, episode: Episode) -> tf.Tensor:
    """`[tasks, views, items, way]` scores with the padded classes masked."""
    return masked(scores, class_mask(episode)[..., None, :])


def all_items(episode: Episode) -> tuple[tf.Tensor, tf.Tensor]:
    """Support then queries, `[tasks, views, items, dim]`, and their mask."""
    return (
        tf.concat([episode.support, episode.query], axis=2),
        tf.concat([episode.support_mask, episode.query_mask], axis=2),
    )


def partly_labelled(episode: Episode) -> tuple[tf.Tensor, tf.Tensor, tf.Tensor]:
    """`all_items`, their one-hot labels (zeros for a query), and a mask of the real but unlabelled."""
    items, mask = all_items(episode)
    known = tf.pad(episode.support_labels, [[0, 0], [0, 0], [0, tf.shape(episode.query)[2]], [0, 0]])
    return items, known, mask - tf.reduce_sum(known, axis=-1)


def split_items(items: tf.Tensor, episode: Episode) -> tuple[tf.Tensor, tf.Tensor]:
    """The support's and the queries' part of a tensor laid out like `all_items`."""
    supports = episode.support.shape[2] or tf.shape(episode.support)[2]
    return items[:, :, :supports], items[:, :, supports:]


def with_items(episode: Episode, change: Callable[[tf.Tensor], tf.Tensor]) -> Episode:
    """The episode with each item changed, by one call on all of them as a batch `[count, *item]`."""
    items = tf.concat([episode.support, episode.query], axis=2)
    changed = change(tf.reshape(items, [-1, *items.shape[3:]]))
    item_shape = changed.shape[1:]
    changed = tf.reshape(changed, tf.concat([tf.shape(items)[:3], item_shape], axis=0))
    support, query = split_items(tf.ensure_shape(changed, [*items.shape[:3], *item_shape]), episode)
    return episode._replace(support=support, query=query)


def shares(weights: tf.Tensor) -> tf.Tensor:
    """Scaled to sum to 1 over the last axis."""
    return tf.math.divide_no_nan(weights, tf.reduce_sum(weights, axis=-1, keepdims=True))


def softmax_over_rows(logits: tf.Tensor) -> tf.Tensor:
    """Over the last axis but one, without the transposes that `tf.nn.softmax` would add."""
    powers = tf.exp(logits - tf.reduce_max(logits, axis=-2, keepdims=True))
    return powers / tf.reduce_sum(powers, axis=-2, keepdims=True)


def masked_mean(values: tf.Tensor, mask: tf.Tensor) -> tf.Tensor:
    """The mean over the last axis, padding aside."""
    mask = tf.broadcast_to(mask, tf.shape(values))
    return tf.math.divide_no_nan(tf.reduce_sum(values * mask, -1), tf.reduce_sum(mask, -1))


def one_hot_like(labels: tf.Tensor, logits: tf.Tensor) -> tf.Tensor:
    """Labels as one-hot rows, as wide as the last axis of `logits`."""
    return tf.one_hot(labels, logits.shape[-1] or tf.shape(logits)[-1])


def cross_entropy(logits: tf.Tensor, targets: tf.Tensor) -> tf.Tensor:
    """Against one-hot or soft targets, over the last axis."""
    return -tf.reduce_sum(targets * tf.nn.log_softmax(logits), axis=-1)
