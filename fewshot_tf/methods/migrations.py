"""Models and weights that earlier releases stored, turned into today's. Nothing else knows their formats."""

from collections.abc import Mapping
from typing import Any

import keras

from fewshot_tf import heads, layers, losses
from fewshot_tf.backbones import BACKBONES, make_backbone
from fewshot_tf.methods.model_config import serialized
from pipelines.errors import one_of


def migrated(config: dict[str, Any]) -> dict[str, Any]:
    """A stored `FewShotModel.get_config()` of any format, in today's."""
    if config["format"] == 1:
        config = _with_parts(config)
    if config["format"] == 2:
        config = _with_backbone_name(config)
    return config


def _with_parts(config: dict[str, Any]) -> dict[str, Any]:
    """Format 1 holds settings, where format 2 holds each part's class and arguments."""
    spec = config["spec"]
    backbone = make_backbone(one_of("backbone", spec["backbone"], BACKBONES), spec["ink"])
    head = heads.head_class(spec["head"])(spec["temperature"])
    options = ("pooling", "features", "mirror", "size", "crop")
    return config | {
        "format": 2,
        "name": "fewshot",
        "options": {name: spec[name] for name in options if name in spec},
        "parts": serialized(backbone, _adapters(spec), head, _extra_losses(spec)),
    }


def _adapters(spec: dict[str, Any]) -> list[layers.Adapter]:
    adapters = []
    if spec["gate"] != "none":
        gate = layers.EpisodeGate(
            order_free=spec["gate"] == "order-free",
            sees_queries=spec["gate_input"] == "all",
            activation=spec["gate_activation"],
            name="gate",
        )
        adapters.append(gate)
    if spec["attention"] != "none":
        attention = layers.EpisodeAttention(
            across_views=spec["attention"] == "cross",
            keys=spec["attention_keys"],
            targets=spec["attention_targets"],
            block=spec["attention_block"],
            merge=spec["attention_merge"],
            attention_dropout=spec["attention_dropout"],
            output_dropout=spec["dropout"],
            name="attention",
        )
        adapters.append(attention)
    return adapters


def _extra_losses(spec: dict[str, Any]) -> list[losses.EpisodeLoss]:
    extra_losses = []
    if spec["consistency"] != "none":
        weight, temperature = spec["consistency_weight"], spec["consistency_temperature"]
        extra_losses.append(losses.Consistency(weight, temperature, spec["consistency"], name="consistency"))
    if spec["contrastive_weight"]:
        weight, temperature = spec["contrastive_weight"], spec["contrastive_temperature"]
        extra_losses.append(losses.Contrastive(weight, temperature, name="contrastive"))
    return extra_losses


def _with_backbone_name(config: dict[str, Any]) -> dict[str, Any]:
    """Format 2 repeats the settings beside the parts. Only the backbone's name is not in the parts."""
    name = config["spec"]["backbone"] if config["spec"] else ""
    return config | {"format": 3, "options": config["options"] | {"backbone_name": name}}


def with_todays_weight_names(weights: dict[str, Any], parts: Mapping[str, keras.Layer]) -> dict[str, Any]:
    """The weights of a format 1 checkpoint, which numbers the adapters and losses that today have names."""
    adapters = [name for name, part in parts.items() if not isinstance(part, losses.EpisodeLoss)]
    adapters = [name for name in adapters if name not in ("backbone", "head")]
    extra_losses = [name for name, part in parts.items() if isinstance(part, losses.EpisodeLoss)]
    names = {f"adapter{number}": name for number, name in enumerate(adapters)}
    names |= {f"loss{number}": name for number, name in enumerate(extra_losses)}
    for name in adapters:
        if hasattr(parts[name], "attention_weights"):
            names.setdefault("attention", name)
    renamed = {}
    for path, values in weights.items():
        part, _, weight = path.partition("/")
        renamed[f"{names.get(part, part)}/{weight}"] = values
    return renamed
