"""FEAT's contrastive loss (Ye et al., CVPR 2020). It needs query labels, so it is a loss and no layer."""

import tensorflow as tf

from fewshot_tf.layers import geometry
from fewshot_tf.layers.attention import EpisodeAttention
from pipelines.episode import Episode


def contrastive_loss(
    attention: EpisodeAttention,
    episode: Episode,
    labels: tf.Tensor,
    temperature: float,
    seed: tf.Tensor | None,
) -> tf.Tensor:
    """For each task: every item should lie nearest the centre of its own class's adapted items."""
    items, _ = geometry.all_items(episode)
    query_classes = tf.one_hot(labels, episode.support_labels.shape[-1]) * episode.query_mask[..., None]
    classes = tf.concat([episode.support_labels, query_classes], axis=2)
    adapted, _ = attention.attend(items, items, tf.matmul(classes, classes, transpose_b=True), seed)
    logits = -geometry.squared_distances(items, geometry.class_means(adapted, classes)) / temperature
    losses = geometry.cross_entropy(geometry.among_classes(logits, episode), classes)
    return tf.reduce_mean(geometry.masked_mean(losses, tf.reduce_sum(classes, axis=-1)), axis=1)
