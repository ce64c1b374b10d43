"""DINOv2-small (Oquab et al., 2023): a vision transformer trained without labels."""

from typing import Any

import numpy as np
import tensorflow as tf

from fewshot_tf.backbones.backbone import Backbone, Shape
from fewshot_tf.backbones.pretrained.hub import hub_weights
from fewshot_tf.backbones.pretrained.transformer import (
    SMALL_WEIGHTS,
    TransformerBlock,
    applied,
    layer_norm,
    load_torch_layer,
)
from fewshot_tf.backbones.torch_weights import TorchWeights, torch_weights

REPOSITORY = "facebook/dinov2-small"
WIDTH, HEADS, DEPTH, PATCH, TRAINED_GRID = 384, 6, 12, 14, 37
CUBIC_A = -0.75  # PyTorch's bicubic kernel; TensorFlow's has -0.5


class DinoV2(Backbone):
    """Its map is the class token alone, `[count, 1, 1, 384]`.

    It reads patches of 14 pixels, so other sizes lose the remainder at the right and the bottom.
    """

    convolutional = False

    def __init__(self, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.blocks = [
            TransformerBlock(WIDTH, HEADS, first_only=number == DEPTH, name=f"block{number}")
            for number in range(1, DEPTH + 1)
        ]
        self.norm = layer_norm("norm")

    def build(self, input_shape: Shape) -> None:
        self.patch_kernel = self.add_weight((PATCH, PATCH, 3, WIDTH), SMALL_WEIGHTS, name="patch_kernel")
        self.patch_bias = self.add_weight((WIDTH,), "zeros", name="patch_bias")
        self.class_token = self.add_weight((1, WIDTH), SMALL_WEIGHTS, name="class_token")
        self.positions = self.add_weight((1 + TRAINED_GRID**2, WIDTH), SMALL_WEIGHTS, name="positions")
        for block in self.blocks:
            block.build((None, WIDTH))
        self.norm.build((None, WIDTH))

    def maps(self, inputs: tf.Tensor, training: bool, seed: tf.Tensor | None) -> tf.Tensor:
        grid = inputs.shape[1] // PATCH
        # A product, not a convolution, so that a lone picture need not go twice.
        cut = tf.reshape(inputs[:, : grid * PATCH, : grid * PATCH], [-1, PATCH, grid, PATCH * 3])
        pixels = tf.reshape(tf.transpose(cut, [0, 2, 1, 3]), [-1, PATCH * PATCH * 3])
        patches = pixels @ tf.cast(tf.reshape(self.patch_kernel.value, [-1, WIDTH]), inputs.dtype)
        tokens = tf.pad(tf.reshape(patches, [-1, grid**2, WIDTH]), [[0, 0], [1, 0], [0, 0]])
        rows = tf.reshape(tokens + tf.cast(self._offsets(grid), inputs.dtype), [-1, WIDTH])
        for block in self.blocks:
            rows = block(rows, tokens=1 + grid**2)
        return applied(self.norm, rows)[:, None, None]

    def load_torch(self, weights: TorchWeights) -> None:
        projection = "embeddings.patch_embeddings.projection"
        kernel = weights.take(f"{projection}.weight", (WIDTH, 3, PATCH, PATCH))
        self.patch_kernel.assign(kernel.transpose(2, 3, 1, 0))
        self.patch_bias.assign(weights.take(f"{projection}.bias", (WIDTH,)))
        self.class_token.assign(weights.take("embeddings.cls_token", (1, 1, WIDTH))[0])
        self.positions.assign(weights.take("embeddings.position_embeddings", (1, *self.positions.shape))[0])
        for number, block in enumerate(self.blocks):
            block.load_torch(weights, f"encoder.layer.{number}")
        load_torch_layer(self.norm, weights, "layernorm")

    def load_pretrained(self) -> None:
        with torch_weights(hub_weights(REPOSITORY), "dinov2-small") as weights:
            self.load_torch(weights)

    def _offsets(self, grid: int) -> tf.Tensor:
        """All that is added to a picture's tokens, `[1 + grid², width]`, the class token included."""
        positions, resize = self.positions.value, _bicubic(grid)
        rows = tf.reshape(resize @ tf.reshape(positions[1:], [TRAINED_GRID, -1]), [grid, TRAINED_GRID, WIDTH])
        resized = tf.reshape(resize @ rows, [grid**2, WIDTH])
        return tf.concat([positions[:1] + self.class_token.value, resized + self.patch_bias.value], axis=0)


def _bicubic(grid: int) -> tf.Tensor:
    """`[grid, TRAINED_GRID]`, which resizes one axis as PyTorch does: no smoothing, edges repeated."""
    centres = (np.arange(grid) + 0.5) * TRAINED_GRID / grid - 0.5
    taps = np.floor(centres)[:, None] + np.arange(-1, 3)
    gap = np.abs(taps - centres[:, None])
    near, far = (
        ((CUBIC_A + 2) * gap - (CUBIC_A + 3)) * gap**2 + 1,
        CUBIC_A * (((gap - 5) * gap + 8) * gap - 4),
    )
    sources = np.eye(TRAINED_GRID)[taps.clip(0, TRAINED_GRID - 1).astype(int)]
    return tf.constant(np.einsum("gt,gts->gs", np.where(gap <= 1, near, far), sources), tf.float32)
