"""MAML (Finn et al., ICML 2017), and ANIL (Raghu et al., ICLR 2020)."""

import functools

from fewshot_tf import heads
from fewshot_tf.methods.registry import Parts, register

# A few steps from zero give small scores. At τ = 1, training swells the features until those steps diverge.
TEMPERATURE = 0.1
# Without batch statistics to steady it, the backbone does not bear a faster rate.
_STORED_STATISTICS = {"learning_rate": 5e-4}

# An inner step shrinks as the way grows, so features that suit wider episodes would overshoot in the test.
_register = functools.partial(register, trains_as_tested=True, head="method", temperature=TEMPERATURE)


@_register("maml", _STORED_STATISTICS)
def maml() -> Parts:
    return {"head": heads.Maml(TEMPERATURE)}


@_register("maml-first-order", _STORED_STATISTICS)
def maml_first_order() -> Parts:
    return {"head": heads.Maml(TEMPERATURE, second_order=False)}


@_register("anil")
def anil() -> Parts:
    return {"head": heads.Anil(TEMPERATURE)}
