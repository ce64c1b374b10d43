"""ResNet-18 (He et al., 2016), with timm's ImageNet weights (Wightman et al., 2021)."""

from typing import Any

import keras
import tensorflow as tf

from fewshot_tf.backbones.backbone import Backbone, Shape
from fewshot_tf.backbones.pretrained.hub import find_checkpoint
from fewshot_tf.backbones.torch_weights import TorchWeights, torch_weights
from fewshot_tf.layers.conv_norm import ConvNorm

WIDTHS = (64, 64, 128, 128, 256, 256, 512, 512)


class BasicBlock(keras.layers.Layer):
    """Two convolutions beside a shortcut. A block that widens also halves the map."""

    def __init__(self, filters: int, widens: bool, **kwargs: Any) -> None:
        super().__init__(autocast=False, **kwargs)
        self.first = ConvNorm(filters, stride=2 if widens else 1, name="conv1")
        self.second = ConvNorm(filters, name="conv2")
        self.shortcut = ConvNorm(filters, kernel_size=1, stride=2, name="shortcut") if widens else None

    def build(self, input_shape: Shape) -> None:
        self.first.build(input_shape)
        self.second.build((None, None, None, self.first.filters))
        if self.shortcut:
            self.shortcut.build(input_shape)

    def call(self, inputs: tf.Tensor, training: bool = False) -> tf.Tensor:
        maps = self.second(tf.nn.relu(self.first(inputs, training=training)), training=training)
        return tf.nn.relu(maps + (self.shortcut(inputs, training=training) if self.shortcut else inputs))

    def load_torch(self, weights: TorchWeights, name: str) -> None:
        weights.fill(self.first, f"{name}.conv1", f"{name}.bn1")
        weights.fill(self.second, f"{name}.conv2", f"{name}.bn2")
        if self.shortcut:
            weights.fill(self.shortcut, f"{name}.downsample.0", f"{name}.downsample.1")


class ResNet18(Backbone):
    """ResNet-18 (He et al., 2016). `load_pretrained` fills it with timm's ImageNet weights.

    Args:
        **kwargs: `Backbone`'s.

    Examples:
        >>> fs.backbones.ResNet18()(np.zeros((2, 64, 64, 3))).shape
        TensorShape([2, 2, 2, 512])
    """

    def __init__(self, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.stem = ConvNorm(WIDTHS[0], kernel_size=7, stride=2, name="stem")
        self.blocks = [
            BasicBlock(width, width > before, name=f"block{number}")
            for number, (before, width) in enumerate(zip((WIDTHS[0], *WIDTHS), WIDTHS, strict=False), 1)
        ]

    def build(self, input_shape: Shape) -> None:
        self.stem.build(input_shape)
        for channels, block in zip((WIDTHS[0], *WIDTHS), self.blocks, strict=False):
            block.build((None, None, None, channels))

    def maps(self, inputs: tf.Tensor, training: bool, seed: tf.Tensor | None) -> tf.Tensor:
        maps = tf.nn.relu(self.stem(inputs, training=training))
        # Even padding, as in PyTorch. After ReLU, zeros never win the maximum.
        maps = tf.nn.max_pool2d(tf.pad(maps, [[0, 0], [1, 1], [1, 1], [0, 0]]), 3, 2, "VALID")
        for block in self.blocks:
            maps = block(maps, training=training)
        return maps

    def load_torch(self, weights: TorchWeights) -> None:
        weights.fill(self.stem, "conv1", "bn1")
        for number, block in enumerate(self.blocks):
            block.load_torch(weights, f"layer{number // 2 + 1}.{number % 2}")

    def load_pretrained(self) -> None:
        with torch_weights(find_checkpoint("resnet18").weights(), "resnet18") as weights:
            self.load_torch(weights)
