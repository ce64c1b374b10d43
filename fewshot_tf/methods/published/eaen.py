"""EAEN (Liu and Wang, 2021): a gate before prototypes or label propagation, on the unpooled map."""

from fewshot_tf import heads, layers
from fewshot_tf.methods.registry import Parts, register

FROM_SCRATCH = {
    "pretrain_steps": 0,
    "learning_rate": 1e-3,
    "adapter_rate_factor": 1.0,
    "schedule": "halve",
    "halve_every": 10_000,
}


@register("proto")
def proto() -> Parts:
    return {
        "features": "map",
        "head": heads.UnsquaredPrototypes(),
        "defaults": FROM_SCRATCH,
        # The printed gate cannot train on wider episodes, so the methods that it is compared with do not.
        "trains_as_tested": True,
    }


@register("tpn")
def tpn() -> Parts:
    return proto() | {"head": heads.LabelPropagation()}


@register("ea-proto")
def ea_proto() -> Parts:
    return proto() | {"adapters": [layers.EpisodeGate()]}


@register("ea-tpn")
def ea_tpn() -> Parts:
    return tpn() | {"adapters": [layers.EpisodeGate()]}


@register("ea-proto-s")
def ea_proto_s() -> Parts:
    return proto() | {"adapters": [layers.EpisodeGate(sees_queries=False)]}


@register("ea-tpn-s")
def ea_tpn_s() -> Parts:
    return tpn() | {"adapters": [layers.EpisodeGate(sees_queries=False)]}


@register("ea-proto-order-free")
def ea_proto_order_free() -> Parts:
    return proto() | {"adapters": [layers.EpisodeGate(order_free=True)]}


@register("ea-tpn-order-free")
def ea_tpn_order_free() -> Parts:
    return tpn() | {"adapters": [layers.EpisodeGate(order_free=True)]}
