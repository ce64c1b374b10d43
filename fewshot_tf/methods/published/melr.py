"""MELR (Fei et al., ICLR 2021), its ablations (Table 2) and its transductive form (Table 7)."""

from fewshot_tf import heads, layers, losses
from fewshot_tf.methods.registry import Parts, register


@register("melr")
def melr(spoil: float) -> Parts:
    """With spoilt shots, the head weighs each shot, and the clean view teaches the spoilt one."""
    return {
        "adapters": [layers.EpisodeAttention()],
        "head": heads.WeightedPrototypes() if spoil else heads.Prototypes(),
        "extra_losses": [losses.Consistency(teacher="first" if spoil else "best")],
        "defaults": {"views": 2},
    }


@register("ceam")
def ceam(spoil: float) -> Parts:
    return melr(spoil) | {"extra_losses": []}


@register("cecr")
def cecr(spoil: float) -> Parts:
    return melr(spoil) | {"adapters": []}


@register("ieam-cecr")
def ieam_cecr(spoil: float) -> Parts:
    return melr(spoil) | {"adapters": [layers.EpisodeAttention(across_views=False)]}


@register("ieam")
def ieam(spoil: float) -> Parts:
    return ieam_cecr(spoil) | {"extra_losses": []}


@register("melr-transductive")
def melr_transductive(spoil: float) -> Parts:
    return melr(spoil) | {"adapters": [layers.EpisodeAttention(keys="all")], "head": heads.SemiPrototypes()}


@register("ceam-transductive")
def ceam_transductive(spoil: float) -> Parts:
    return melr_transductive(spoil) | {"extra_losses": []}
