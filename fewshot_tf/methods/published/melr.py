"""MELR (Fei et al., ICLR 2021), its ablations (Table 2) and its transductive form (Table 7)."""

from fewshot_tf import heads, layers, losses
from fewshot_tf.methods.registry import Parts, register


@register("melr")
def melr() -> Parts:
    return {
        "adapters": [layers.EpisodeAttention()],
        "head": heads.Prototypes(),
        "extra_losses": [losses.Consistency()],
        "defaults": {"views": 2},
    }


@register("ceam")
def ceam() -> Parts:
    return melr() | {"extra_losses": []}


@register("cecr")
def cecr() -> Parts:
    return melr() | {"adapters": []}


@register("ieam-cecr")
def ieam_cecr() -> Parts:
    return melr() | {"adapters": [layers.EpisodeAttention(across_views=False)]}


@register("ieam")
def ieam() -> Parts:
    return ieam_cecr() | {"extra_losses": []}


@register("melr-transductive")
def melr_transductive() -> Parts:
    return melr() | {"adapters": [layers.EpisodeAttention(keys="all")], "head": heads.SemiPrototypes()}


@register("ceam-transductive")
def ceam_transductive() -> Parts:
    return melr_transductive() | {"extra_losses": []}
