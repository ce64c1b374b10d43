"""Relation Network (Sung et al., CVPR 2018)."""

from fewshot_tf import heads
from fewshot_tf.methods.registry import Parts, register


@register("relation")
def relation() -> Parts:
    # At a higher rate, the head can end by giving every pair one score.
    return {"head": heads.Relation(), "defaults": {"learning_rate": 5e-4, "adapter_rate_factor": 2.0}}
