"""Relation Network (Sung et al., CVPR 2018)."""

from fewshot_tf import heads
from fewshot_tf.methods.registry import Parts, register


@register("relation", {"adapter_rate_factor": 6.0}, head="method", temperature=1.0)
def relation() -> Parts:
    return {"head": heads.Relation()}
