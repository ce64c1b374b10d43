"""FEAT (Ye et al., CVPR 2020)."""

from fewshot_tf import heads, layers, losses
from fewshot_tf.methods.registry import Parts, register


@register("feat")
def feat(shot: int) -> Parts:
    attention = layers.EpisodeAttention(across_views=False, keys="prototypes", targets="prototypes")
    if shot == 1:
        contrastive = losses.Contrastive(weight=1.0, temperature=16.0)
    else:
        contrastive = losses.Contrastive(weight=0.1, temperature=64.0)
    return {"adapters": [attention], "head": heads.Prototypes(), "extra_losses": [contrastive]}


@register("feat-transductive")
def feat_transductive(shot: int) -> Parts:
    attention = layers.EpisodeAttention(across_views=False, keys="all", targets="support")
    return feat(shot) | {"adapters": [attention], "head": heads.SemiPrototypes()}
