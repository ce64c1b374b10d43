"""Relation Network (Sung et al., CVPR 2018)."""

from fewshot_tf import heads
from fewshot_tf.methods.registry import Parts, register


# At a higher rate, the head can end by giving every pair one score.
@register("relation", {"learning_rate": 5e-4, "adapter_rate_factor": 2.0}, head="method", temperature=1.0)
def relation() -> Parts:
    return {"head": heads.Relation()}
