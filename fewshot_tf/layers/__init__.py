"""Adapters, which change an episode's features before the head. They keep no episode's state."""

from fewshot_tf.lazy import lazy_names

_HOMES = {
    "Adapter": ".adapter",
    "ConvNorm": ".conv_norm",
    "DistanceCovariance": ".distance_covariance",
    "EpisodeAttention": ".attention",
    "EpisodeGate": ".gate",
    "FeatureNorm": ".feature_norm",
    "SelfCorrelation": ".self_correlation",
    "geometry": ".geometry",
}
__all__ = list(_HOMES)
__getattr__ = lazy_names(__name__, _HOMES)
