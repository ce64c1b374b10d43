"""The `episode` signature: new classes in every request.

Axis 0 is the task, so a server that batches requests never mixes two clients' episodes.
"""

import tensorflow as tf

from fewshot_tf.methods.model import FewShotModel
from fewshot_tf.serving.embedding import Embed, encoded_embedder
from pipelines.episode import Episode

EPISODE_INPUTS = [
    tf.TensorSpec([None, None], tf.string, name) for name in ("support", "support_labels", "queries")
]


def classify_episodes(
    model: FewShotModel,
    support: tf.Tensor,
    support_labels: tf.Tensor,
    queries: tf.Tensor,
    embed: Embed | None = None,
) -> dict[str, tf.Tensor]:
    """Encoded pictures and text labels, padded with empty strings, to labels and probabilities."""
    with tf.control_dependencies(_checks(model, support, support_labels, queries)):
        support, support_labels, queries = map(tf.identity, (support, support_labels, queries))
    asked, is_repeat = queries != "", tf.zeros_like(queries, tf.bool)
    if not model.fixed_size:
        is_padding = _server_padding(support, support_labels)
        support, support_labels = (tf.where(is_padding, "", part) for part in (support, support_labels))
        is_repeat = _server_padding(queries)
        queries = tf.where(is_repeat, "", queries)
    support_mask, query_mask = (tf.cast(encoded != "", tf.float32) for encoded in (support, queries))
    classes, one_hot = _classes(support_labels)
    features = _features(embed or encoded_embedder(model), tf.concat([support, queries], axis=1))
    supports = tf.shape(support)[1]
    episode = Episode(features[:, :supports], one_hot, support_mask, features[:, supports:], query_mask)
    logits = model(Episode(*(part[:, None] for part in episode))).logits[:, 0]
    logits = tf.where(is_repeat[..., None], logits[:, :1], logits)  # the client may have sent it twice
    probabilities = tf.where(asked[..., None], tf.nn.softmax(logits), 0.0)
    labels = tf.gather(classes, tf.argmax(logits, axis=-1), batch_dims=1)
    return {
        "labels": tf.where(asked, labels, ""),
        "confidences": tf.reduce_max(probabilities, axis=-1),
        "probabilities": probabilities,
        "classes": classes,
    }


def _server_padding(*parts: tf.Tensor) -> tf.Tensor:
    """Where rows `[tasks, items]` end in copies of their first item, as TF Serving pads a batch."""
    differs = tf.reduce_any([part != part[:, :1] for part in parts], axis=0)
    differing_from_here = tf.cumsum(tf.cast(differs, tf.int32), axis=1, reverse=True)
    return (differing_from_here == 0) & (tf.range(tf.shape(differs)[1]) > 0)


def _features(embed: Embed, encoded: tf.Tensor) -> tf.Tensor:
    """`[tasks, items]` to `[tasks, items, dim]`; padding is never decoded, and gets zeros."""
    places = tf.where(encoded != "")
    features = embed(tf.gather_nd(encoded, places))
    dim = features.shape[-1]
    shape = tf.concat([tf.shape(encoded, tf.int64), [dim]], axis=0)
    return tf.ensure_shape(tf.scatter_nd(places, features, shape), [None, None, dim])


def _classes(labels: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
    """Each task's classes in order of first appearance, `[tasks, way]`, and the one-hot labels."""
    first_place = tf.argmax(tf.cast(labels[:, :, None] == labels[:, None, :], tf.int32), -1, tf.int32)
    is_first = (first_place == tf.range(tf.shape(labels)[1])) & (labels != "")
    classes = tf.ragged.boolean_mask(labels, is_first).to_tensor("")
    return classes, tf.cast(
        (labels[:, :, None] == classes[:, None, :]) & (labels[:, :, None] != ""), tf.float32
    )


def _checks(
    model: FewShotModel, support: tf.Tensor, labels: tf.Tensor, queries: tf.Tensor
) -> list[tf.Operation]:
    shapes = ["support", tf.shape(support), "support_labels", tf.shape(labels), "queries", tf.shape(queries)]
    same_shape = tf.Assert(
        tf.reduce_all(tf.shape(support) == tf.shape(labels)) & (tf.shape(support)[0] == tf.shape(queries)[0]),
        [
            "Send one label for each support picture, and as many tasks of queries as of support. Got:",
            *shapes,
        ],
    )
    with tf.control_dependencies([same_shape]):
        has_picture, has_label, has_query = (tf.identity(part) != "" for part in (support, labels, queries))
    rules = {
        "A support label has no picture; pad both with empty strings.": has_picture | ~has_label,
        "Every task needs at least one labelled support picture.": tf.reduce_any(has_label, axis=1),
        "Send at least one query picture.": tf.reduce_any(has_query),
    }
    for name, count in model.fixed_counts.items():
        present = has_query if name == "queries" else has_picture
        message = f"This model takes exactly {count} {name} a task, with no padding."
        rules[message] = tf.reduce_all(present) & (tf.shape(present)[1] == count)
    return [same_shape, *(tf.Assert(tf.reduce_all(holds), [message]) for message, holds in rules.items())]
