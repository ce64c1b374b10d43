"""The `episode` signature: new classes in every request.

Axis 0 is the task, so a server that batches requests never mixes two clients' episodes.
"""

import tensorflow as tf

from fewshot_tf.exporting.embedding import Embed, file_embedder, places_in
from fewshot_tf.exporting.episode_rules import NEEDS_QUERY, NEEDS_SUPPORT, NO_PICTURE, UNEQUAL_SHAPES
from fewshot_tf.exporting.padding import server_padding
from fewshot_tf.methods.model import FewShotModel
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
    if "support pictures" not in model.fixed_counts:
        padding = server_padding(support, support_labels)
        support = tf.where(padding.either, "", support)
        support_labels = tf.where(padding.either, "", support_labels)
    with tf.control_dependencies(_label_checks(support, support_labels)):
        support, support_labels = map(tf.identity, (support, support_labels))
    classes, one_hot = _classes(support_labels)
    names = tf.concat([places_in("support", support), places_in("queries", queries)], axis=1)
    embed = embed or file_embedder(model, for_head=True)
    features = _features(embed, tf.concat([support, queries], axis=1), names)
    supports = tf.shape(support)[1]
    asked = queries != ""
    support_mask = tf.cast(support != "", tf.float32)
    query_mask = tf.cast(asked, tf.float32)
    episode = Episode(features[:, :supports], one_hot, support_mask, features[:, supports:], query_mask)
    logits = _logits(model, episode, queries)
    probabilities = tf.where(asked[..., None], tf.nn.softmax(logits), 0.0)
    labels = tf.gather(classes, tf.argmax(logits, axis=-1), batch_dims=1)
    return {
        "labels": tf.where(asked, labels, ""),
        "confidences": tf.reduce_max(probabilities, axis=-1),
        "probabilities": probabilities,
        "classes": classes,
    }


def _logits(model: FewShotModel, episode: Episode, queries: tf.Tensor) -> tf.Tensor:
    """`[tasks, queries, way]`. Where queries sway each other, those that the server added sway none."""

    def classify(tasks: Episode) -> tf.Tensor:
        return model(Episode(*(part[:, None] for part in tasks))).logits[:, 0]

    if not model.transductive or "queries" in model.fixed_counts:
        return classify(episode)
    padding = server_padding(queries)
    unpadded = episode._replace(query_mask=tf.where(padding.either, 0.0, episode.query_mask))
    # What looks like padding may have been sent, so it gets an answer too, from a second copy of its task.
    both = Episode(*(tf.concat(pair, axis=0) for pair in zip(unpadded, episode, strict=True)))
    logits, as_received = tf.split(classify(both), 2)
    answers = tf.where(padding.borrowed[..., None], as_received, logits)
    return tf.where(padding.repeated[..., None], logits[:, :1], answers)


def _features(embed: Embed, encoded: tf.Tensor, names: tf.Tensor) -> tf.Tensor:
    """`[tasks, items]` to `[tasks, items, dim]`. A picture is embedded once, and "" gets zeros."""
    places = tf.where(encoded != "")
    distinct, which = tf.unique(tf.gather_nd(encoded, places))
    first_places = tf.math.unsorted_segment_min(tf.range(tf.size(which)), which, tf.size(distinct))
    features = embed(distinct, tf.gather_nd(names, tf.gather(places, first_places)))
    dim = features.shape[-1]
    shape = tf.concat([tf.shape(encoded, tf.int64), [dim]], axis=0)
    return tf.ensure_shape(tf.scatter_nd(places, tf.gather(features, which), shape), [None, None, dim])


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
        [UNEQUAL_SHAPES, *shapes],
    )
    with tf.control_dependencies([same_shape]):
        has_picture, has_query = (tf.identity(part) != "" for part in (support, queries))
    rules = {
        NEEDS_SUPPORT: tf.reduce_any(has_picture, axis=1),
        NEEDS_QUERY: tf.reduce_any(has_query),
    }
    for name, count in model.fixed_counts.items():
        present = has_query if name == "queries" else has_picture
        message = f"This model takes exactly {count} {name} a task, with no padding."
        rules[message] = tf.reduce_all(present) & (tf.shape(present)[1] == count)
    return [same_shape, *_assertions(rules)]


def _label_checks(support: tf.Tensor, labels: tf.Tensor) -> list[tf.Operation]:
    """After the padding is gone, since it could lend a task the label that it lacks."""
    return _assertions(
        {
            NO_PICTURE: (support != "") | (labels == ""),
            NEEDS_SUPPORT: tf.reduce_any(labels != "", axis=1),
        }
    )


def _assertions(rules: dict[str, tf.Tensor]) -> list[tf.Operation]:
    return [tf.raw_ops.Assert(condition=tf.reduce_all(holds), data=[text]) for text, holds in rules.items()]
