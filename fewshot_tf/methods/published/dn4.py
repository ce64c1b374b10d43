"""DN4 (Li et al., CVPR 2019)."""

from fewshot_tf import heads
from fewshot_tf.methods.registry import Parts, register


@register("dn4")
def dn4() -> Parts:
    return {"head": heads.LocalNeighbours()}
