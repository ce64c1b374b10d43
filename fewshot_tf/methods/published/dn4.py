"""DN4 (Li et al., CVPR 2019)."""

from fewshot_tf import heads
from fewshot_tf.methods.registry import Parts, register


@register("dn4", head="method", temperature=0.03)
def dn4() -> Parts:
    return {"head": heads.LocalNeighbours()}
