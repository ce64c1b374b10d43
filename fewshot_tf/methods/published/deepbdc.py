"""Meta DeepBDC (Xie et al., CVPR 2022)."""

from fewshot_tf import heads, layers
from fewshot_tf.methods.registry import Parts, register


@register("deepbdc")
def deepbdc() -> Parts:
    return {"adapters": [layers.DistanceCovariance()], "head": heads.Prototypes(temperature=16.0)}
