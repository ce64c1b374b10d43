"""Meta DeepBDC (Xie et al., CVPR 2022)."""

from fewshot_tf import heads, layers
from fewshot_tf.methods.registry import Parts, register


@register("deepbdc", head="method", temperature=16.0)
def deepbdc() -> Parts:
    return {"adapters": [layers.DistanceCovariance()], "head": heads.Prototypes()}
