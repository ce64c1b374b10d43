"""Heads, which turn an episode's features into logits. Listing them imports no TensorFlow."""

from typing import TYPE_CHECKING, NamedTuple

from fewshot_tf.lazy import lazy_names

if TYPE_CHECKING:
    from fewshot_tf.heads.head import Head

OWN_HEAD = "method"
"""As a head's name: the one that the method brings."""


class HeadEntry(NamedTuple):
    path: str
    temperature: float | None = 1.0
    """Its own τ; None where τ depends on the scale of the features."""
    frozen: bool = False
    """It reads a fixed backbone's own features: no adapter precedes it, and nothing trains through it."""
    learnt: bool = False
    """It has weights to train."""


HEADS = {
    "prototypes": HeadEntry("prototypes:Prototypes", temperature=None),
    "prototypes-unsquared": HeadEntry("prototypes:UnsquaredPrototypes"),
    "simpleshot": HeadEntry("prototypes:SimpleShot", temperature=0.1, frozen=True),
    "matching": HeadEntry("matching:Matching", temperature=0.1, frozen=True),
    "ridge": HeadEntry("ridge:Ridge", temperature=0.1, frozen=True),
    "balanced-ridge": HeadEntry("ridge:BalancedRidge", temperature=0.1, frozen=True),
    "whitened": HeadEntry("ridge:Whitened", temperature=0.1, frozen=True),
    "logistic": HeadEntry("logistic:Logistic", temperature=0.1, frozen=True),
    "robust": HeadEntry("robust:Robust", temperature=0.1, frozen=True),
    "semi-prototypes": HeadEntry("soft_k_means:SemiPrototypes", temperature=None),
    "soft-k-means": HeadEntry("soft_k_means:SoftKMeans", temperature=0.1, frozen=True),
    "bd-cspn": HeadEntry("rectified:BdCspn", temperature=0.1, frozen=True),
    "laplacian-shot": HeadEntry("rectified:LaplacianShot", frozen=True),
    "tim": HeadEntry("tim:Tim", temperature=1 / 15, frozen=True),
    "alpha-tim": HeadEntry("tim:AlphaTim", temperature=1 / 15, frozen=True),
    "pt-map": HeadEntry("pt_map:PtMap", frozen=True),
    "weighted-prototypes": HeadEntry("weighted_prototypes:WeightedPrototypes", temperature=None, learnt=True),
    "tpn": HeadEntry("propagation:LabelPropagation", learnt=True),
}

# These come only with a method, which trains through them.
_TRAINED = {
    "Anil": ".gradient_steps",
    "ClassScatter": ".class_scatter",
    "CosinePrototypes": ".prototypes",
    "CrossCorrelation": ".cross_correlation",
    "LocalNeighbours": ".local_neighbours",
    "Maml": ".gradient_steps",
    "Reconstruction": ".reconstruction",
    "Relation": ".relation",
}
_HOMES = {"Head": ".head", **_TRAINED} | {
    entry.path.partition(":")[2]: "." + entry.path.partition(":")[0] for entry in HEADS.values()
}
__all__ = sorted(_HOMES)
__getattr__ = lazy_names(__name__, _HOMES)


def head_entry(name: str) -> HeadEntry:
    return HeadEntry("", temperature=None, learnt=True) if name == OWN_HEAD else HEADS[name]


def head_class(name: str) -> "type[Head]":
    return __getattr__(HEADS[name].path.partition(":")[2])
