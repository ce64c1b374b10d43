"""Heads by name. Listing them imports no TensorFlow."""

import pkgutil
from typing import TYPE_CHECKING, NamedTuple

if TYPE_CHECKING:
    from fewshot_tf.layers.heads.head import Head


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
    "logistic": HeadEntry("logistic:Logistic", temperature=0.1, frozen=True),
    "robust": HeadEntry("robust:Robust", temperature=0.1, frozen=True),
    "semi-prototypes": HeadEntry("soft_k_means:SemiPrototypes", temperature=None),
    "soft-k-means": HeadEntry("soft_k_means:SoftKMeans", temperature=0.1, frozen=True),
    "bd-cspn": HeadEntry("rectified:BdCspn", temperature=0.1, frozen=True),
    "laplacian-shot": HeadEntry("rectified:LaplacianShot", frozen=True),
    "tim": HeadEntry("tim:Tim", temperature=1 / 15, frozen=True),
    "alpha-tim": HeadEntry("tim:AlphaTim", temperature=1 / 15, frozen=True),
    "pt-map": HeadEntry("pt_map:PtMap", frozen=True),
    "tpn": HeadEntry("propagation:LabelPropagation", learnt=True),
}


def make_head(name: str, temperature: float) -> "Head":
    return pkgutil.resolve_name(f"{__name__}.{HEADS[name].path}")(temperature, name="head")
