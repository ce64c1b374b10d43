"""FEAT's contrastive loss. It needs query labels, so it is a loss and no layer."""

from collections.abc import Sequence
from typing import Any

import tensorflow as tf

from fewshot_tf.layers import geometry
from fewshot_tf.layers.attention import EpisodeAttention
from fewshot_tf.losses.episode_loss import EpisodeLoss
from pipelines.episode import Episode
from pipelines.errors import UserError


class Contrastive(EpisodeLoss):
    """FEAT's (Ye et al., CVPR 2020): each item should lie nearest the centre of its class's adapted items.

    The model's `EpisodeAttention` adapts each class among its own items.

    Args:
        weight: multiplies it in the total loss.
        temperature: divides the squared distances.

    Examples:
        >>> attention = fs.layers.EpisodeAttention(False, keys="prototypes", targets="prototypes")
        >>> losses = [fs.losses.Contrastive(weight=0.1)]
        >>> feat = fs.FewShotModel(backbone=fs.backbones.Conv4(), adapters=[attention], extra_losses=losses)
        >>> feat.logged()
        ['accuracy', 'classification', 'contrastive']
    """

    def __init__(self, weight: float = 1.0, temperature: float = 16.0, **kwargs: Any) -> None:
        super().__init__(weight, **kwargs)
        self.temperature = temperature

    def call(
        self,
        episode: Episode,
        labels: tf.Tensor,
        *,
        adapters: Sequence[Any],
        adapter_inputs: Sequence[Episode],
        seed: tf.Tensor | None = None,
    ) -> tf.Tensor:
        places = [n for n, adapter in enumerate(adapters) if isinstance(adapter, EpisodeAttention)]
        if not places:
            raise UserError("The contrastive loss trains an EpisodeAttention. Add one to the adapters.")
        attention, episode = adapters[places[0]], adapter_inputs[places[0]]
        items, _ = geometry.all_items(episode)
        query_classes = geometry.one_hot_like(labels, episode.support_labels) * episode.query_mask[..., None]
        classes = tf.concat([episode.support_labels, query_classes], axis=2)
        adapted, _ = attention.attend(items, items, tf.matmul(classes, classes, transpose_b=True), seed)
        logits = -geometry.squared_distances(items, geometry.class_means(adapted, classes)) / self.temperature
        losses = geometry.cross_entropy(geometry.among_classes(logits, episode), classes)
        return tf.reduce_mean(geometry.masked_mean(losses, tf.reduce_sum(classes, axis=-1)), axis=1)
