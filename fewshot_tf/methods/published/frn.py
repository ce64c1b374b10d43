"""FRN (Wertheimer et al., CVPR 2021)."""

from fewshot_tf import heads, losses
from fewshot_tf.methods.registry import Parts, register


@register("frn")
def frn() -> Parts:
    return {"head": heads.Reconstruction(), "extra_losses": [losses.Orthogonality()]}
