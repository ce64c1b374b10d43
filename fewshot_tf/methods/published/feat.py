"""FEAT (Ye et al., CVPR 2020)."""

import functools

from fewshot_tf import heads, layers, losses
from fewshot_tf.methods.registry import Parts, register

_register = functools.partial(
    register, attention="intra", contrastive_weight=1.0, many_shots={"contrastive_weight": 0.1}
)


@_register("feat", attention_keys="prototypes", attention_targets="prototypes")
def feat() -> Parts:
    return {
        "adapters": [layers.EpisodeAttention(across_views=False, keys="prototypes", targets="prototypes")],
        "head": heads.Prototypes(),
        "extra_losses": [losses.Contrastive()],
    }


@_register("feat-transductive", attention_keys="all", attention_targets="support", head="semi-prototypes")
def feat_transductive() -> Parts:
    attention = layers.EpisodeAttention(across_views=False, keys="all", targets="support")
    return feat() | {"adapters": [attention], "head": heads.SemiPrototypes()}
