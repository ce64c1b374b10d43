"""MAML (Finn et al., ICML 2017), and ANIL (Raghu et al., ICLR 2020)."""

from fewshot_tf import heads
from fewshot_tf.methods.registry import Parts, register


@register("maml", head="method", temperature=1.0)
def maml() -> Parts:
    return {"head": heads.Maml()}


@register("maml-first-order", head="method", temperature=1.0)
def maml_first_order() -> Parts:
    return {"head": heads.Maml(second_order=False)}


@register("anil", head="method", temperature=1.0)
def anil() -> Parts:
    return {"head": heads.Anil()}
