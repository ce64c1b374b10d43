"""Settings that earlier releases stored, turned into today's. Nothing else knows their formats."""

import dataclasses
from typing import Any

from fewshot_tf.config.config import Config
from fewshot_tf.config.settings import spelt_out
from fewshot_tf.methods.options import ROLES
from pipelines.framing import Tones
from pipelines.sources import FRAMINGS

# Format 1 does not say which settings the user chose. These had no default that could differ today.
_CHOSEN_IN_FORMAT_1 = (
    *("split_seed", "drop_small_classes", "skip_unreadable", "size", "crop", "ink", "features", "head"),
    *("way", "shot", "query", "views", "labelled", "use_unlabelled", "query_order", "protocol"),
    *("freeze_backbone", "seed", "episodes", "episode_seed"),
    *(f"{role}.used" for role in ROLES),
)
_IMAGENET_SCALING = {"backbone.mean": [0.485, 0.456, 0.406], "backbone.deviation": [0.229, 0.224, 0.225]}


def config_to_json(config: Config) -> dict[str, Any]:
    """The keys that a run's or a search's file holds for its settings."""
    return {
        "config": dataclasses.asdict(config),
        "given": sorted(config.given),
        "tones": config.tones.to_json(),
    }


def config_from_json(stored: dict[str, Any]) -> Config:
    """The settings in a run's or a search's file, of any format."""
    if stored["format"] == 1:
        config = _from_format_1(stored)
    else:
        config = Config.from_stored(stored["config"], stored["given"])
    # A benchmark is always read plainly, so a run on one may read other data as new runs do.
    is_on_benchmark = str(config.data).partition(":")[0] in FRAMINGS
    if is_on_benchmark and "tones" not in stored:
        return config
    return config.with_tones(Tones.from_json(stored.get("tones")))


def _from_format_1(stored: dict[str, Any]) -> Config:
    """Format 1 has a value for every alias, and the other options as text."""
    settings = spelt_out(stored["config"])
    fields = {name: value for name, value in settings.items() if "." not in name}
    options = {name: value for name, value in settings.items() if "." in name}
    for role in ROLES:
        if not options[f"{role}.used"]:
            options = {name: value for name, value in options.items() if not name.startswith(f"{role}.")}
            options[f"{role}.used"] = False
    if (fields["method"], fields.get("head")) == ("frn", "method"):
        options["head.scale_wide_maps"] = False
    # Runs without this mark gave PyTorch weights ImageNet's scaling, whichever the weights came with.
    began_unscaled = "digests" in stored and not stored.get("init_rescales")
    if began_unscaled and fields["init"].lower().endswith(".safetensors"):
        options |= _IMAGENET_SCALING
    return Config.from_stored(fields | {"options": options}, _CHOSEN_IN_FORMAT_1)
