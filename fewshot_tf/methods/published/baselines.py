"""Baseline++ (Chen et al., ICLR 2019) and Meta-Baseline (Chen et al., ICCV 2021)."""

from fewshot_tf import heads
from fewshot_tf.methods.registry import Parts, register


@register("baseline++", head="logistic", pretrain_head="cosine")
def baseline_plus_plus() -> Parts:
    return {"head": heads.Logistic()}


@register("meta-baseline", head="method", temperature=1.0, pooling="average")
def meta_baseline() -> Parts:
    return {"pooling": "average", "head": heads.CosinePrototypes()}
