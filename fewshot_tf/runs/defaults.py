"""From the few settings that a user gives to a whole `Config`.

Later layers win: the fields' defaults, the benchmark's, shipped weights', the method's schedule, the
backbone's, those that follow from others, the method's own settings, the user's.
"""

import dataclasses
import os
from typing import Any

from fewshot_tf.backbones import backbone_entry
from fewshot_tf.heads import head_entry
from fewshot_tf.methods.settings import checked
from fewshot_tf.runs.config import Config, has_weights_after_backbone
from fewshot_tf.runs.own_parts import backbone_settings, find_method
from fewshot_tf.runs.shipped_weights import META_TRAINING, WEIGHTS, spelt_init
from pipelines.errors import unknown_name
from pipelines.sources import DataSpec

FIELDS = {field.name: field for field in dataclasses.fields(Config)}

_DRAWINGS = {"ink": True, "pretrain_augment": "shift", "augment": "shift", "train_way": 20, "train_query": 5}
_PHOTOS = {"pretrain_steps": 10_000, "steps": 3000, "train_way": 10, "train_query": 7}
BENCHMARK_DEFAULTS: dict[str, dict[str, Any]] = {
    "demo": {**_DRAWINGS, "pretrain_steps": 400, "steps": 400, "validate_every": 100},
    "omniglot": {**_DRAWINGS, "pretrain_steps": 1000, "steps": 4000, "learning_rate": 2e-3},
    "miniimagenet": _PHOTOS,
    "tieredimagenet": {**_PHOTOS, "pretrain_steps": 30_000},
    "cub": {**_PHOTOS, "pretrain_steps": 4000},
    "cifarfs": _PHOTOS,
}

_MELR_RATES = {"learning_rate": 1e-4, "adapter_rate_factor": 10.0}
BACKBONE_DEFAULTS: dict[str, dict[str, Any]] = {
    "conv4-512": _MELR_RATES,
    "resnet12": {**_MELR_RATES, "optimizer": "sgd", "weight_decay": 5e-4, "augment": "strong"},
    "resnet12-narrow": {"learning_rate": 1e-4},
}
_PRETRAINED = {"ink": False, "learning_rate": 1e-5, "adapter_rate_factor": 30.0}
# MELR A.5 and FEAT's own recipes, for more than one shot.
_MANY_SHOTS = {"consistency_weight": 0.05, "consistency_temperature": 64.0, "contrastive_temperature": 64.0}


def make_config(**settings: Any) -> Config:
    """A whole `Config` from a few settings. The rest follow from the data, the method and the backbone.

    Args:
        **settings: any of `Config`'s, and `PART.ARGUMENT` for any other argument of a part.

    Returns:
        The settings in full, checked.

    Examples:
        >>> config = fs.make_config(method="melr", shot=5)
        >>> config.views, config.consistency_temperature
        (2, 64.0)
    """
    given = {name: checked_setting(name, value) for name, value in _with_options_joined(settings).items()}
    if given.get("init"):
        given["init"] = spelt_init(given["init"])
    values: dict[str, Any] = {name: field.default for name, field in FIELDS.items()} | given
    data, backbone = DataSpec.parse(values["data"]), backbone_entry(values["backbone"])
    method, benchmark = (
        find_method(values["method"], values["cpu_devices"]),
        BENCHMARK_DEFAULTS.get(data.benchmark, {}),
    )
    framing = backbone.framing or data.framing
    values |= {"size": framing.size, "crop": framing.crop} | benchmark
    values |= (META_TRAINING if values["init"] in WEIGHTS else {}) | method.schedule
    values |= _PRETRAINED if backbone.pretrained else BACKBONE_DEFAULTS.get(values["backbone"], {})
    values |= backbone_settings(values["backbone"], values["cpu_devices"])
    chosen = method.settings | (method.many_shots if values["shot"] > 1 else {}) | given
    values |= _derived(values | chosen, {} if method.trains_as_tested else benchmark) | chosen
    if "head" in given and "temperature" not in given and given["head"] != method.settings.get("head"):
        values["temperature"] = default_temperature(values["head"], values["backbone"], values["shot"])
    values["data"] = str(data)
    return Config(**values)


def checked_setting(name: str, value: Any) -> Any:
    if name not in FIELDS:
        raise unknown_name("setting", name, FIELDS)
    return checked(FIELDS[name], os.fspath(value) if isinstance(value, os.PathLike) else value)


def default_temperature(head: str, backbone: str, shot: int) -> float:
    """τ: the head's own, or FEAT's; Conv4-64's short default schedules do better with a lower one."""
    return head_entry(head).temperature or (16.0 if backbone == "conv4-64" else 64.0 if shot == 1 else 32.0)


def _with_options_joined(settings: dict[str, Any]) -> dict[str, Any]:
    """Settings named PART.ARGUMENT, moved into `options`."""
    options = [f"{name}={value}" for name, value in settings.items() if "." in name]
    plain = {name: value for name, value in settings.items() if "." not in name}
    return plain | {"options": ",".join(filter(None, [plain.get("options"), *options]))} if options else plain


def _derived(values: dict[str, Any], benchmark: dict[str, Any]) -> dict[str, Any]:
    """Defaults that follow from other settings."""
    # The printed gate cannot train on wider episodes, so the methods that EAEN compares it with do not.
    wider = {} if values["gate"] == "printed" or values["features"] == "map" else benchmark
    derived = {
        "train_way": max(values["way"], wider.get("train_way", 0)),
        "train_query": min(values["query"], wider.get("train_query", values["query"])),
        "temperature": default_temperature(values["head"], values["backbone"], values["shot"]),
    }
    if values["shot"] > 1:
        derived |= _MANY_SHOTS
    if values["consistency_scale"] == "standard":
        derived["consistency_temperature"] = 1.0
    if values["init"] or backbone_entry(values["backbone"]).pretrained:
        derived["pretrain_steps"] = 0
    has_adapters = has_weights_after_backbone(values["attention"], values["gate"], values["head"])
    if head_entry(values["head"]).frozen or (values["freeze_backbone"] and not has_adapters):
        derived["steps"] = 0
    return derived
