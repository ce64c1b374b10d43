"""Combinations of settings that make no sense, refused before any training."""

import math
from typing import TYPE_CHECKING

from fewshot_tf.backbones import BACKBONES, backbone_entry
from fewshot_tf.config.settings import SMALLEST_SIZE, RunSettings
from pipelines.errors import UserError
from pipelines.sampler import most_spoilt_shots

if TYPE_CHECKING:
    from fewshot_tf.methods.assembly import Assembly


def refuse_senseless_combinations(settings: RunSettings, method: "Assembly") -> None:
    _check_episodes(settings)
    _check_spoil(settings)
    _check_parts(settings, method)
    _check_fixed_size(settings, method)
    _check_pretraining(settings)
    _check_meta_training(settings, method)


def _check_episodes(settings: RunSettings) -> None:
    if not math.isclose(settings.shot * settings.labelled, settings.test_shape.shot, rel_tol=0.02):
        raise UserError(
            f"`labelled={settings.labelled}` of `shot={settings.shot}` is not a whole number of pictures. "
            f"Choose a multiple of {1 / settings.shot:.2g}."
        )
    if settings.labelled < 1 and settings.train_shot not in (0, settings.shot):
        raise UserError("`labelled` needs one `shot` throughout. Drop `train_shot`.")
    if settings.protocol == "meta-dataset" and (settings.labelled < 1 or settings.leaking):
        raise UserError(
            "Meta-Dataset's episodes are wholly labelled and have shuffled queries. "
            "Drop `protocol`, or drop `labelled` and `query_order`."
        )


def _check_spoil(settings: RunSettings) -> None:
    if not settings.spoil:
        return
    if settings.protocol != "balanced":
        raise UserError("`spoil` needs the same number of shots in each class. Drop it, or drop `protocol`.")
    if settings.views == 1:
        raise UserError("`spoil` mislabels one view and keeps another clean. Pass `views=2`.")
    shot = settings.train_shape.shot
    if not most_spoilt_shots(settings.spoil, shot):
        raise UserError(
            f"`spoil={settings.spoil}` of the {shot} a class in training is less than one shot. "
            "Raise `spoil`, or `shot`."
        )


def _check_parts(settings: RunSettings, method: "Assembly") -> None:
    needing_pairs = method.declaring("needs_pairs")
    if needing_pairs and settings.views == 1:
        raise UserError(
            f"The {' and the '.join(needing_pairs)} of {settings.method} can only train on two episodes at "
            "a time, but `views` is 1. Pass `views=2`, or another `method`."
        )
    for name in ("mirror", "zooms"):
        if getattr(settings, name) and settings.features == "map":
            raise UserError(f"`{name}` averages pooled features. Drop it, or pass `features=pooled`.")
    if method.has_untrainable_head and method.adapters:
        raise UserError(
            f"The {settings.head} head is made for the backbone's own features, and cannot follow "
            "attention or any other adapter. Pass `head=prototypes`, or a method without adapters."
        )


def _check_fixed_size(settings: RunSettings, method: "Assembly") -> None:
    for name, part in method.declaring("fixed_size").items():
        cause = f"The {name} of {settings.method} fits only one size of episode"
        if settings.protocol == "meta-dataset":
            raise UserError(f"{cause}, and Meta-Dataset's vary. Drop `protocol`, or pass another `method`.")
        if settings.train_shot not in (0, settings.shot):
            raise UserError(f"{cause}. Drop `train_shot`.")
        reads_queries = getattr(part, "transductive", False)
        if settings.train_way != settings.way or (reads_queries and settings.train_query != settings.query):
            raise UserError(
                f"{cause}, so it cannot train on {settings.train_way} classes of {settings.train_query} "
                f"queries and test on {settings.way} of {settings.query}. Drop `train_way` and `train_query`."
            )


def _check_pretraining(settings: RunSettings) -> None:
    if not settings.pretrain_size:
        return
    if backbone_entry(settings.backbone).pretrained:
        raise UserError(f"{settings.backbone} comes trained at its own size. Drop `pretrain_size`.")
    if not SMALLEST_SIZE <= settings.pretrain_size <= settings.size:
        raise UserError(
            f"`pretrain_size` must be at least {SMALLEST_SIZE}, and at most `size`, {settings.size}."
        )


def _check_meta_training(settings: RunSettings, method: "Assembly") -> None:
    starts_at_random = settings.backbone in BACKBONES and not BACKBONES[settings.backbone].pretrained
    if settings.freeze_backbone and starts_at_random and not (settings.init or settings.pretrain_steps):
        raise UserError("`freeze_backbone` would freeze random weights. Pass `init` or `pretrain_steps`.")
    if not settings.steps or method.can_train(settings.freeze_backbone):
        return
    if method.has_untrainable_head:
        raise UserError(
            f"The {settings.head} head needs no meta-training, and none passes through it. Pass `steps=0`, "
            f"or train another method and score its backbone with `evaluate` and `head={settings.head}`."
        )
    raise UserError(
        f"With `freeze_backbone`, {settings.method} has nothing to train. Pass `steps=0` to test it."
    )
