"""MELR (Fei et al., ICLR 2021), its ablations (Table 2) and its transductive form (Table 7)."""

from fewshot_tf import heads, layers, losses
from fewshot_tf.methods.registry import Parts, register


@register("melr", views=2, attention="cross", consistency="kd")
def melr() -> Parts:
    return {
        "adapters": [layers.EpisodeAttention()],
        "head": heads.Prototypes(),
        "extra_losses": [losses.Consistency()],
    }


@register("ceam", views=2, attention="cross")
def ceam() -> Parts:
    return melr() | {"extra_losses": []}


@register("cecr", views=2, consistency="kd")
def cecr() -> Parts:
    return melr() | {"adapters": []}


@register("ieam-cecr", views=2, attention="intra", consistency="kd")
def ieam_cecr() -> Parts:
    return melr() | {"adapters": [layers.EpisodeAttention(across_views=False)]}


@register("ieam", views=2, attention="intra")
def ieam() -> Parts:
    return ieam_cecr() | {"extra_losses": []}


@register("ceam-transductive", views=2, attention="cross", attention_keys="all", head="semi-prototypes")
def ceam_transductive() -> Parts:
    return {"adapters": [layers.EpisodeAttention(keys="all")], "head": heads.SemiPrototypes()}


@register(
    "melr-transductive",
    views=2,
    attention="cross",
    attention_keys="all",
    head="semi-prototypes",
    consistency="kd",
)
def melr_transductive() -> Parts:
    return melr() | ceam_transductive()
