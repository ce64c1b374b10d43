"""Prototypical networks (Snell et al., 2017), and their nearest kin."""

from fewshot_tf import heads, layers
from fewshot_tf.methods.registry import Parts, register


@register("protonet")
def protonet() -> Parts:
    return {"head": heads.Prototypes()}


@register("protonet-pair")
def protonet_pair() -> Parts:
    """MELR's ProtoNet†, which trains on two episodes a step."""
    return protonet() | {"defaults": {"views": 2}}


@register("protonet-pair-norm")
def protonet_pair_norm() -> Parts:
    """ProtoNet† with the layer normalisation of MELR's attention block, but no attention."""
    return protonet_pair() | {"adapters": [layers.FeatureNorm()]}


@register("simpleshot")
def simpleshot() -> Parts:
    return {"head": heads.SimpleShot(), "defaults": {"steps": 0}}


@register("semi-protonet")
def semi_protonet() -> Parts:
    return {"head": heads.SemiPrototypes()}
