"""The pretrained backbones that have a short name."""

from typing import Any, NamedTuple


class Preset(NamedTuple):
    repository: str
    revision: str
    megabytes: int
    config: dict[str, Any]
    """Where its `config.json` differs from the family's defaults, so that the weights alone are enough."""


_DINOV2 = {"model_type": "dinov2", "image_size": 518}
_LARGE = {"hidden_size": 1024, "intermediate_size": 4096, "num_attention_heads": 16, "num_hidden_layers": 24}
PRESETS = {
    "siglip2-base": Preset(
        "google/siglip2-base-patch16-224",
        "75de2d55ec2d0b4efc50b3e9ad70dba96a7b2fa2",
        1501,
        {"model_type": "siglip", "text_config": {"vocab_size": 256000}},
    ),
    "siglip2-large": Preset(
        "google/siglip2-large-patch16-256",
        "787800c8990e6f058423089178e718139608408c",
        3526,
        {
            "model_type": "siglip",
            "text_config": _LARGE | {"vocab_size": 256000},
            "vision_config": _LARGE | {"image_size": 256},
        },
    ),
    "dinov2-small": Preset(
        "facebook/dinov2-small",
        "ed25f3a31f01632728cabb09d1542f84ab7b0056",
        88,
        _DINOV2 | {"hidden_size": 384, "num_attention_heads": 6},
    ),
    "dinov2-base": Preset("facebook/dinov2-base", "f9e44c814b77203eaa57a6bdbbd535f21ede1415", 346, _DINOV2),
    "resnet18": Preset("timm/resnet18.a1_in1k", "491b427b45c94c7fb0e78b5474cc919aff584bbf", 47, {}),
}
