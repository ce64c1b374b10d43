"""MAML (Finn et al., ICML 2017), and ANIL (Raghu et al., ICLR 2020)."""

import functools

from fewshot_tf import heads
from fewshot_tf.methods.registry import Parts, register

# An inner step shrinks as the way grows, so features that suit wider episodes would overshoot in the test.
_register = functools.partial(register, trains_as_tested=True, head="method", temperature=1.0)


@_register("maml")
def maml() -> Parts:
    return {"head": heads.Maml()}


@_register("maml-first-order")
def maml_first_order() -> Parts:
    return {"head": heads.Maml(second_order=False)}


@_register("anil")
def anil() -> Parts:
    return {"head": heads.Anil()}
