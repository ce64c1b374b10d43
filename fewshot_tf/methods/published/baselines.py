"""Baseline++ (Chen et al., ICLR 2019) and Meta-Baseline (Chen et al., ICCV 2021)."""

from fewshot_tf import heads
from fewshot_tf.methods.registry import Parts, register


@register("baseline++")
def baseline_plus_plus() -> Parts:
    return {"head": heads.Logistic(), "defaults": {"pretrain_head": "cosine", "steps": 0}}


@register("meta-baseline")
def meta_baseline() -> Parts:
    return {"pooling": "average", "head": heads.CosinePrototypes()}
