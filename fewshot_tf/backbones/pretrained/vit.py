"""One vision transformer for DINOv2, SigLIP and ViT, shaped by the model's own config."""

import json
from typing import Any

import numpy as np
import tensorflow as tf

from fewshot_tf.backbones.backbone import IMAGENET_DEVIATION, IMAGENET_MEAN, Backbone, Shape
from fewshot_tf.backbones.pretrained.architecture import Architecture, vision_architecture
from fewshot_tf.backbones.pretrained.attention_pooling import AttentionPooling
from fewshot_tf.backbones.pretrained.hub import Checkpoint, find_checkpoint
from fewshot_tf.backbones.pretrained.transformer import (
    SMALL_WEIGHTS,
    TransformerBlock,
    layer_norm,
    load_torch_layer,
    normalised,
)
from fewshot_tf.backbones.torch_weights import TorchWeights, torch_weights

CUBIC_A = -0.75  # PyTorch's bicubic kernel; TensorFlow's has -0.5
HALVES = (0.5, 0.5, 0.5)


class VisionTransformer(Backbone):
    """DINOv2 (Oquab et al., 2023), SigLIP and SigLIP 2 (Zhai et al., 2023; Tschannen et al., 2025), or
    ViT (Dosovitskiy et al., 2021).

    Its map is the pooled output alone, `[count, 1, 1, width]`. A side that is no multiple of the patch's
    loses the remainder at the right and the bottom.

    Args:
        model: a short name, such as "dinov2-small" or "siglip2-base", or a hub id, for `load_pretrained`.
        config: the content of the model's `config.json`. By default, that of `model`.

    Examples:
        >>> import numpy as np
        >>> from fewshot_tf.backbones import VisionTransformer
        >>> sizes = {"hidden_size": 8, "num_attention_heads": 2, "num_hidden_layers": 1}
        >>> backbone = VisionTransformer("mine", {"model_type": "dinov2", **sizes})
        >>> tuple(backbone(np.zeros((2, 28, 28, 3))).shape)
        (2, 1, 1, 8)
    """

    convolutional = False

    def __init__(
        self, model: str = "dinov2-small", config: dict[str, Any] | None = None, **kwargs: Any
    ) -> None:
        config = config or find_checkpoint(model).config
        architecture = vision_architecture(config)
        mean, deviation = HALVES, HALVES
        if architecture.family == "dinov2":
            mean, deviation = IMAGENET_MEAN, IMAGENET_DEVIATION
        scaling = {"mean": config.get("image_mean", mean), "deviation": config.get("image_std", deviation)}
        super().__init__(**scaling | kwargs)
        self.model = model
        self._config_text = json.dumps(_essentials(config))  # as text, which Keras does not track
        self.blocks = [
            TransformerBlock(architecture, name=f"block{number + 1}") for number in range(architecture.depth)
        ]
        self.norm = layer_norm("norm", architecture.epsilon)
        if not architecture.has_class_token:
            self.pooling = AttentionPooling(architecture, name="pooling")

    @property
    def architecture(self) -> Architecture:
        return vision_architecture(json.loads(self._config_text))

    def build(self, input_shape: Shape) -> None:
        shape = self.architecture
        width = shape.width
        places = shape.has_class_token + shape.trained_grid**2
        kernel = (shape.patch, shape.patch, 3, width)
        self.patch_kernel = self.add_weight(kernel, SMALL_WEIGHTS, name="patch_kernel")
        self.patch_bias = self.add_weight((width,), "zeros", name="patch_bias")
        if shape.has_class_token:
            self.class_token = self.add_weight((1, width), SMALL_WEIGHTS, name="class_token")
        self.positions = self.add_weight((places, width), SMALL_WEIGHTS, name="positions")
        for layer in (*self.blocks, self.norm):
            layer.build((None, width))
        if not shape.has_class_token:
            self.pooling.build((None, width))

    def maps(self, inputs: tf.Tensor, training: bool, seed: tf.Tensor | None) -> tf.Tensor:
        rows, tokens = self.tokens(inputs)
        for block in self.blocks:
            is_cut_short = block is self.blocks[-1] and self.architecture.has_class_token
            rows = block.step(rows, tokens, inputs.dtype, only=0 if is_cut_short else None)
        return self.pooled(rows, 1 if self.architecture.has_class_token else tokens)[:, None, None]

    def pooled_output(self, pictures: tf.Tensor, precision: str = "float32") -> tf.Tensor:
        """Pictures, 0 to 255, to `[count, width]`, with the products taken in that precision."""
        return self.maps(self.inputs_of(pictures, precision), False, None)[:, 0, 0]

    def inputs_of(self, pictures: tf.Tensor, precision: str) -> tf.Tensor:
        """Pictures, 0 to 255, as `tokens` takes them."""
        return tf.cast(self._normalise(pictures), precision)

    def load_torch(self, weights: TorchWeights) -> None:
        shape = self.architecture
        if shape.has_class_token:
            prefix = weights.prefix_of("embeddings.cls_token", f"{shape.family}.")
            projection, blocks, norm = "embeddings.patch_embeddings.projection", "encoder.layer", "layernorm"
            self.class_token.assign(weights.take(f"{prefix}embeddings.cls_token", (1, 1, shape.width))[0])
            positions = weights.take(f"{prefix}embeddings.position_embeddings", (1, *self.positions.shape))[0]
        else:
            prefix = weights.prefix_of("head.probe", "vision_model.")
            projection, blocks, norm = "embeddings.patch_embedding", "encoder.layers", "post_layernorm"
            positions = weights.take(f"{prefix}embeddings.position_embedding.weight", self.positions.shape)
            self.pooling.load_torch(weights, f"{prefix}head")
        kernel = weights.take(f"{prefix}{projection}.weight", (shape.width, 3, shape.patch, shape.patch))
        self.patch_kernel.assign(kernel.transpose(2, 3, 1, 0))
        self.patch_bias.assign(weights.take(f"{prefix}{projection}.bias", (shape.width,)))
        self.positions.assign(positions)
        for number, block in enumerate(self.blocks):
            block.load_torch(weights, f"{prefix}{blocks}.{number}")
        load_torch_layer(self.norm, weights, prefix + norm)

    def load_pretrained(self) -> None:
        with torch_weights(find_checkpoint(self.model).weights(), self.model) as weights:
            self.load_torch(weights)

    def get_config(self) -> dict[str, Any]:
        """A hub model's config is kept, so that loading asks no network."""
        return super().get_config() | {"model": self.model, "config": json.loads(self._config_text)}

    def tokens(self, inputs: tf.Tensor) -> tuple[tf.Tensor, int]:
        """The first block's rows for normalised pictures, and how many each picture has."""
        shape = self.architecture
        patch, grid = shape.patch, inputs.shape[1] // shape.patch
        # A product, not a convolution, so that a lone picture need not go twice.
        cut = tf.reshape(inputs[:, : grid * patch, : grid * patch], [-1, patch, grid, patch * 3])
        pixels = tf.reshape(tf.transpose(cut, [0, 2, 1, 3]), [-1, patch * patch * 3])
        patches = pixels @ tf.cast(tf.reshape(self.patch_kernel.value, [-1, shape.width]), inputs.dtype)
        tokens = tf.reshape(tf.cast(patches, tf.float32), [-1, grid**2, shape.width])
        if shape.has_class_token:
            tokens = tf.pad(tokens, [[0, 0], [1, 0], [0, 0]])
        return tf.reshape(tokens + self._offsets(grid), [-1, shape.width]), tokens.shape[1]

    def pooled(self, rows: tf.Tensor, tokens: int) -> tf.Tensor:
        """The model's own output, `[count, width]`, from the last block's rows."""
        if self.architecture.has_class_token:
            return normalised(self.norm, rows[::tokens])
        return self.pooling.call(tf.reshape(normalised(self.norm, rows), [-1, tokens, rows.shape[-1]]))

    def _offsets(self, grid: int) -> tf.Tensor:
        """All that is added to a picture's tokens, `[tokens, width]`, the class token included."""
        shape, positions = self.architecture, self.positions.value
        patches = positions[int(shape.has_class_token) :]
        trained = shape.trained_grid
        if grid != trained:
            resize = _bicubic(grid, trained)
            rows = tf.reshape(resize @ tf.reshape(patches, [trained, -1]), [grid, trained, shape.width])
            patches = tf.reshape(resize @ rows, [grid**2, shape.width])
        first = [positions[:1] + self.class_token.value] if shape.has_class_token else []
        return tf.concat([*first, patches + self.patch_bias.value], axis=0)


class DinoV2(VisionTransformer):
    """`VisionTransformer`, whose default is DINOv2-small.

    Examples:
        >>> from fewshot_tf.backbones import DinoV2
        >>> DinoV2().architecture.width
        384
    """


def pretrained_transformer(checkpoint: Checkpoint) -> VisionTransformer:
    """Built, and filled with the checkpoint's weights."""
    with torch_weights(checkpoint.weights(), checkpoint.name) as weights:
        backbone = VisionTransformer(checkpoint.name, checkpoint.config, name="backbone")
        backbone.build(())
        backbone.load_torch(weights)
    return backbone


def _essentials(config: dict[str, Any]) -> dict[str, Any]:
    return {key: value for key, value in config.items() if key not in ("id2label", "label2id")}


def _bicubic(grid: int, trained: int) -> tf.Tensor:
    """`[grid, trained]`, which resizes one axis as PyTorch does: no smoothing, edges repeated."""
    centres = (np.arange(grid) + 0.5) * trained / grid - 0.5
    taps = np.floor(centres)[:, None] + np.arange(-1, 3)
    gap = np.abs(taps - centres[:, None])
    near = ((CUBIC_A + 2) * gap - (CUBIC_A + 3)) * gap**2 + 1
    far = CUBIC_A * (((gap - 5) * gap + 8) * gap - 4)
    sources = np.eye(trained)[taps.clip(0, trained - 1).astype(int)]
    return tf.constant(np.einsum("gt,gts->gs", np.where(gap <= 1, near, far), sources), tf.float32)
