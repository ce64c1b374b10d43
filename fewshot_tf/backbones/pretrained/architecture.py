"""The shape of a transformer, read from a model's `config.json`. It imports no TensorFlow."""

from typing import Any, NamedTuple

from pipelines.errors import UserError

FAMILIES = ("dinov2", "siglip", "vit")
ACTIVATIONS = {"gelu": "gelu", "gelu_pytorch_tanh": "gelu_tanh", "gelu_new": "gelu_tanh"}
# A config leaves out what equals its family's default.
_BASE = {
    "hidden_size": 768,
    "intermediate_size": 3072,
    "num_hidden_layers": 12,
    "num_attention_heads": 12,
    "image_size": 224,
    "patch_size": 16,
    "hidden_act": "gelu",
    "layer_norm_eps": 1e-6,
    "qkv_bias": True,
}
_DEFAULTS: dict[str, dict[str, Any]] = {
    "dinov2": _BASE | {"patch_size": 14},
    "siglip": _BASE | {"hidden_act": "gelu_pytorch_tanh"},
    "vit": _BASE | {"layer_norm_eps": 1e-12},
}


class Architecture(NamedTuple):
    family: str
    width: int
    depth: int
    heads: int
    hidden: int
    """The width inside a block's two-layer network."""
    patch: int
    trained_size: int
    """The side of the pictures that its position embeddings were trained for."""
    activation: str
    epsilon: float
    attention_bias: bool = True

    @property
    def trained_grid(self) -> int:
        return self.trained_size // self.patch

    @property
    def usual_size(self) -> int:
        """DINOv2 saw its largest pictures only briefly, and is published for use at 224 px."""
        return min(self.trained_size, 224) if self.family == "dinov2" else self.trained_size

    @property
    def has_class_token(self) -> bool:
        return self.family != "siglip"


def vision_architecture(config: dict[str, Any]) -> Architecture:
    family = str(config.get("model_type")).removesuffix("_vision_model")
    if family not in FAMILIES:
        raise UserError(f"its model_type is {family!r}, and only {', '.join(FAMILIES)} can be read")
    return _architecture(family, config.get("vision_config", {} if reads_text(config) else config))


def text_architecture(config: dict[str, Any]) -> Architecture:
    return _architecture("siglip", config.get("text_config", {}))


def reads_text(config: dict[str, Any]) -> bool:
    return config.get("model_type") == "siglip"


def _architecture(family: str, given: dict[str, Any]) -> Architecture:
    values = _DEFAULTS[family] | given
    width, hidden = int(values["hidden_size"]), int(values["intermediate_size"])
    activation = ACTIVATIONS.get(values["hidden_act"])
    if not activation:
        raise UserError(f"its hidden_act is {values['hidden_act']!r}, and only GELU can be read")
    if family == "dinov2":
        hidden = int(width * values.get("mlp_ratio", 4))
    if values.get("use_swiglu_ffn"):
        activation = "swiglu"
        hidden = (int(hidden * 2 / 3) + 7) // 8 * 8
    depth, heads = int(values["num_hidden_layers"]), int(values["num_attention_heads"])
    patch, size = int(values["patch_size"]), int(values["image_size"])
    if min(width, hidden, depth, heads, patch, size // max(patch, 1)) < 1 or width % heads:
        raise UserError("its sizes make no transformer")
    epsilon, bias = float(values["layer_norm_eps"]), bool(values["qkv_bias"])
    return Architecture(family, width, depth, heads, hidden, patch, size, activation, epsilon, bias)
