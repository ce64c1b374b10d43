"""Losses that are added to the head's own. Only they may see the queries' labels."""

from fewshot_tf.lazy import lazy_names

_HOMES = {
    "Consistency": ".consistency",
    "Contrastive": ".contrastive",
    "EpisodeLoss": ".episode_loss",
    "Orthogonality": ".orthogonality",
}
__all__ = list(_HOMES)
__getattr__ = lazy_names(__name__, _HOMES)
