"""MAML (Finn et al., ICML 2017), and ANIL (Raghu et al., ICLR 2020)."""

from fewshot_tf import heads
from fewshot_tf.methods.registry import Parts, register

# A few steps from zero give small scores. At τ = 1, training swells the features until those steps diverge.
TEMPERATURE = 0.1


@register("anil")
def anil() -> Parts:
    # An inner step shrinks as the way grows, so features that suit wider episodes overshoot in the test.
    return {"head": heads.Anil(TEMPERATURE), "trains_as_tested": True}


@register("maml")
def maml() -> Parts:
    # Without batch statistics to steady it, the backbone does not bear a faster rate.
    return anil() | {"head": heads.Maml(TEMPERATURE), "defaults": {"learning_rate": 5e-4}}


@register("maml-first-order")
def maml_first_order() -> Parts:
    return maml() | {"head": heads.Maml(TEMPERATURE, second_order=False)}
