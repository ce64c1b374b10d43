"""From the few settings that a user gives to all of them.

Later layers win: the plain defaults, the data's, the starting weights', the method's, the backbone's,
those that follow from other settings, and the user's.
"""

from typing import TYPE_CHECKING, Any

from fewshot_tf.backbones import BACKBONES, backbone_entry
from fewshot_tf.config.settings import PLAIN_DEFAULTS, as_sources, checked_setting
from fewshot_tf.config.shipped_weights import META_TRAINING, WEIGHTS
from pipelines.sources import DataSpec

if TYPE_CHECKING:
    from fewshot_tf.methods.assembly import Assembly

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
    if first["init"] in WEIGHTS:
        values |= META_TRAINING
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
