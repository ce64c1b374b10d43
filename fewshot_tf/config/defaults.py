"""From the few settings that a user gives to all of them.

Later layers win: the plain defaults, the data's, the starting weights', the method's, the backbone's,
those that follow from other settings, and the user's.
"""

import json
from pathlib import Path
from typing import TYPE_CHECKING, Any

from fewshot_tf.backbones import BACKBONES, backbone_entry
from fewshot_tf.config.growth import GROWTH
from fewshot_tf.config.settings import PLAIN_DEFAULTS, as_sources, checked_setting
from fewshot_tf.config.shipped_weights import META_TRAINING, RATES_AFTER_MUON, WEIGHTS
from pipelines.sources import DataSpec

if TYPE_CHECKING:
    from fewshot_tf.methods.assembly import Assembly

_DRAWINGS = {"ink": True, "pretrain_augment": "shift", "augment": "shift", "train_way": 20, "train_query": 5}
_PHOTOS = {"pretrain_steps": 10_000, "steps": 4500, "train_way": 10, "train_query": 5}
BENCHMARK_DEFAULTS: dict[str, dict[str, Any]] = {
    "demo": {**_DRAWINGS, "pretrain_steps": 400, "steps": 400, "validate_every": 100},
    "omniglot": {**_DRAWINGS, "pretrain_steps": 1000, "steps": 4000, "learning_rate": 2e-3},
    "miniimagenet": _PHOTOS,
    "tieredimagenet": {**_PHOTOS, "pretrain_steps": 30_000},
    "cub": {**_PHOTOS, "pretrain_steps": 4000},
    "cifarfs": _PHOTOS,
}

# What validation classes chose for Conv4-64 on photos, when it starts from random weights.
_CONV4_FROM_SCRATCH = {
    "pooling": "average",
    "pretrain_optimizer": "muon",
    "pretrain_learning_rate": 1e-2,
    "pretrain_batch": 64,
    **RATES_AFTER_MUON,
}
# These belong together, so a run that names its own optimiser or rate gets none of them.
_CONV4_META_TRAINING = {
    "optimizer": "muon",
    "learning_rate": 1e-3,
    "adapter_rate_factor": 2.0,
    "blend": 0.5,
    "validate_every": 1500,
}
# Chosen on this benchmark's validation classes. The others have not been measured with it.
_MINIIMAGENET_META_TRAINING = {"augment": "strong", "steps": 9000}
_CONV4_PRETRAINING_STEPS = {
    "miniimagenet": 36_000,
    "tieredimagenet": 54_000,
    "cub": 7000,
    "cifarfs": 8000,
    "custom": 2000,
}
_FIRST_PRETRAINING_SIZE = 48

_GENTLE_RATES = {"learning_rate": 1e-4, "adapter_rate_factor": 10.0}
BACKBONE_DEFAULTS: dict[str, dict[str, Any]] = {
    "conv4-512": _GENTLE_RATES,
    "resnet12": {**_GENTLE_RATES, "optimizer": "sgd", "weight_decay": 5e-4, "augment": "strong"},
    "resnet12-narrow": {"learning_rate": 1e-4},
}
_PRETRAINED = {"ink": False, "learning_rate": 1e-5, "adapter_rate_factor": 30.0}


def with_defaults(given: dict[str, Any], method: "Assembly") -> dict[str, Any]:
    """A value for every field, from the fields that were given and the method's parts."""
    first = PLAIN_DEFAULTS | given
    of_data = _data_defaults(as_sources(given["data"])[0]) if "data" in given else {}
    values = PLAIN_DEFAULTS | of_data
    if first["init"]:
        values |= _init_defaults(first["init"])
    elif first["backbone"] == "conv4-64" and "data" in given:
        values |= _conv4_defaults(values, method.defaults | given, method)
    values |= _method_defaults(method)
    values |= _backbone_defaults(first["backbone"])
    values |= _derived_defaults(values | given, of_data, method)
    return values | given


def distance_temperature(backbone: str, shot: int) -> float:
    """τ for a head whose scores are squared distances. Conv4-64's short schedules suit a low one."""
    if backbone == "conv4-64":
        return 16.0
    return 64.0 if shot == 1 else 32.0


def _data_defaults(data: str) -> dict[str, Any]:
    source = DataSpec.parse(data)
    framing = {"size": source.framing.size, "crop": source.framing.crop}
    return framing | BENCHMARK_DEFAULTS.get(source.benchmark, {})


def _init_defaults(init: str) -> dict[str, Any]:
    """The pool that the starting weights were trained for, and rates that suit them."""
    if init in WEIGHTS:
        return META_TRAINING
    try:
        run = json.loads(Path(init, "config.json").read_text(encoding="utf-8"))["config"]
    except (OSError, ValueError, KeyError):  # it is no run; loading it says what is wrong, if anything
        return {}
    defaults = {"pooling": run["pooling"]} if run.get("pooling") in ("average", "rms", "max") else {}
    return defaults | (RATES_AFTER_MUON if run.get("pretrain_optimizer") == "muon" else {})


def _conv4_defaults(
    defaults_so_far: dict[str, Any], chosen: dict[str, Any], method: "Assembly"
) -> dict[str, Any]:
    """`chosen` is what the user and the method have set."""
    values = defaults_so_far | chosen
    benchmark = DataSpec.parse(as_sources(values["data"])[0]).benchmark
    if benchmark not in _CONV4_PRETRAINING_STEPS or not values["pretrain_steps"]:
        return {}
    steps = _CONV4_PRETRAINING_STEPS[benchmark]
    defaults = _CONV4_FROM_SCRATCH | {"pretrain_steps": steps, "pretrain_validate_every": steps // 2}
    if values["size"] >= _FIRST_PRETRAINING_SIZE + GROWTH:
        defaults["pretrain_size"] = _FIRST_PRETRAINING_SIZE
    # A user's own pictures may be too few for a faster rate, or be of things that a mirror changes.
    if benchmark == "custom" or values["features"] != "pooled" or not method.reads_vectors:
        return defaults
    defaults |= {"pooling": "rms", "mirror": True, "zooms": 2}
    has_own_rates = "optimizer" in chosen or "learning_rate" in chosen
    if has_own_rates or values["freeze_backbone"] or method.has_untrainable_head:
        return defaults
    defaults |= _CONV4_META_TRAINING
    if benchmark == "miniimagenet":
        defaults |= _MINIIMAGENET_META_TRAINING
    return defaults


def _method_defaults(method: "Assembly") -> dict[str, Any]:
    views = {"views": 2} if method.declaring("needs_pairs") else {}
    return views | {name: checked_setting(name, value) for name, value in method.defaults.items()}


def _backbone_defaults(backbone: str) -> dict[str, Any]:
    if backbone not in BACKBONES:
        from fewshot_tf.methods.assembly import fixed_side, own_backbone

        side = fixed_side(own_backbone(backbone))
        return {"size": side} if side else {}
    framing = BACKBONES[backbone].framing
    if framing:
        return _PRETRAINED | {"size": framing.size, "crop": framing.crop}
    return BACKBONE_DEFAULTS.get(backbone, {})


def _derived_defaults(values: dict[str, Any], of_data: dict[str, Any], method: "Assembly") -> dict[str, Any]:
    """Defaults that follow from other settings."""
    trains_as_tested = method.trains_as_tested or method.declaring("fixed_size")
    wider_episodes = {} if trains_as_tested else of_data
    derived = {
        "train_way": max(values["way"], wider_episodes.get("train_way", 0)),
        "train_query": min(values["query"], wider_episodes.get("train_query", values["query"])),
    }
    if values["init"] or backbone_entry(values["backbone"]).pretrained:
        derived["pretrain_steps"] = 0
    if not method.can_train(values["freeze_backbone"]):
        derived["steps"] = 0
    return derived
