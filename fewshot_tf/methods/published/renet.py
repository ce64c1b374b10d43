"""RENet (Kang et al., ICCV 2021). Pre-training takes the place of its loss over all training classes."""

from fewshot_tf import heads, layers
from fewshot_tf.methods.registry import Parts, register


@register("renet")
def renet() -> Parts:
    return {"adapters": [layers.SelfCorrelation()], "head": heads.CrossCorrelation()}
