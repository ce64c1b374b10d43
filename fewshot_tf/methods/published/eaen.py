"""EAEN (Liu and Wang, 2021): a gate before prototypes or label propagation, on the unpooled map."""

import functools

from fewshot_tf import heads, layers
from fewshot_tf.methods.registry import Parts, register

# From scratch, with one learning rate.
_SCHEDULE = {
    "pretrain_steps": 0,
    "learning_rate": 1e-3,
    "adapter_rate_factor": 1.0,
    "schedule": "halve",
    "halve_every": 10_000,
}
_with_proto = functools.partial(register, schedule=_SCHEDULE, features="map", head="prototypes-unsquared")
_with_tpn = functools.partial(_with_proto, head="tpn")


@_with_proto("proto")
def proto() -> Parts:
    return {"features": "map", "head": heads.UnsquaredPrototypes()}


@_with_tpn("tpn")
def tpn() -> Parts:
    return {"features": "map", "head": heads.LabelPropagation()}


@_with_proto("ea-proto", gate="printed")
def ea_proto() -> Parts:
    return proto() | {"adapters": [layers.EpisodeGate()]}


@_with_tpn("ea-tpn", gate="printed")
def ea_tpn() -> Parts:
    return tpn() | {"adapters": [layers.EpisodeGate()]}


@_with_proto("ea-proto-s", gate="printed", gate_input="support")
def ea_proto_s() -> Parts:
    return proto() | {"adapters": [layers.EpisodeGate(sees_queries=False)]}


@_with_tpn("ea-tpn-s", gate="printed", gate_input="support")
def ea_tpn_s() -> Parts:
    return tpn() | {"adapters": [layers.EpisodeGate(sees_queries=False)]}


@_with_proto("ea-proto-order-free", gate="order-free")
def ea_proto_order_free() -> Parts:
    return proto() | {"adapters": [layers.EpisodeGate(order_free=True)]}


@_with_tpn("ea-tpn-order-free", gate="order-free")
def ea_tpn_order_free() -> Parts:
    return tpn() | {"adapters": [layers.EpisodeGate(order_free=True)]}
