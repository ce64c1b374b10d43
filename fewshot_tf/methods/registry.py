"""Each method by name: the settings that make the one model into it."""

from typing import Any

_PAIR = {"views": 2}
_CEAM = {**_PAIR, "attention": "cross"}
_IEAM = {**_PAIR, "attention": "intra"}
_CECR = {**_PAIR, "consistency": "kd"}
_TRANSDUCTIVE = {"attention_keys": "all", "head": "semi-prototypes"}
_FEAT = {"attention": "intra", "attention_keys": "prototypes", "attention_targets": "prototypes"}

# EAEN trains on the unpooled map, from scratch, with one learning rate.
_EAEN = {
    "features": "map",
    "pretrain_steps": 0,
    "learning_rate": 1e-3,
    "adapter_rate_factor": 1.0,
    "schedule": "halve",
    "halve_every": 10_000,
}
_PROTO = {**_EAEN, "head": "prototypes-unsquared"}
_TPN = {**_EAEN, "head": "tpn"}
_SUPPORT_GATE = {"gate": "printed", "gate_input": "support"}

METHODS: dict[str, dict[str, Any]] = {
    "protonet": {},
    "protonet-pair": _PAIR,
    "simpleshot": {"head": "simpleshot"},
    "melr": {**_CEAM, **_CECR},
    "ceam": _CEAM,
    "cecr": _CECR,
    "ieam": _IEAM,
    "ieam-cecr": {**_IEAM, **_CECR},
    "feat": {**_FEAT, "contrastive_weight": 1.0},
    "semi-protonet": {"head": "semi-prototypes"},
    "feat-transductive": {
        **_FEAT,
        **_TRANSDUCTIVE,
        "attention_targets": "support",
        "contrastive_weight": 1.0,
    },
    "ceam-transductive": {**_CEAM, **_TRANSDUCTIVE},
    "melr-transductive": {**_CEAM, **_CECR, **_TRANSDUCTIVE},
    "proto": _PROTO,
    "tpn": _TPN,
    "ea-proto": {**_PROTO, "gate": "printed"},
    "ea-tpn": {**_TPN, "gate": "printed"},
    "ea-proto-s": {**_PROTO, **_SUPPORT_GATE},
    "ea-tpn-s": {**_TPN, **_SUPPORT_GATE},
    "ea-proto-order-free": {**_PROTO, "gate": "order-free"},
    "ea-tpn-order-free": {**_TPN, "gate": "order-free"},
}
