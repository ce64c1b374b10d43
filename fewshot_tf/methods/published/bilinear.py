"""Our most accurate method on Conv4: bilinear pooling (Lin et al., ICCV 2015), in the classes' own metric."""

from fewshot_tf import heads
from fewshot_tf.methods.registry import Parts, register


@register("bilinear")
def bilinear() -> Parts:
    return {"pooling": "bilinear", "head": heads.ClassScatter()}
