"""Prototypical networks (Snell et al., 2017), and their nearest kin."""

from fewshot_tf import heads
from fewshot_tf.methods.registry import Parts, register


@register("protonet-pair", views=2)
@register("protonet")
def protonet() -> Parts:
    """On two episodes a step, it is MELR's ProtoNet†."""
    return {"head": heads.Prototypes()}


@register("simpleshot", head="simpleshot")
def simpleshot() -> Parts:
    return {"head": heads.SimpleShot()}


@register("semi-protonet", head="semi-prototypes")
def semi_protonet() -> Parts:
    return {"head": heads.SemiPrototypes()}
