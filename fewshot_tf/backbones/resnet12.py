"""ResNet-12: the wide one that MELR shares with FEAT, and EAEN's narrow one."""

from collections.abc import Sequence
from typing import Any

import keras
import tensorflow as tf

from fewshot_tf.backbones.backbone import Backbone, Shape
from fewshot_tf.backbones.torch_weights import TorchWeights
from fewshot_tf.layers.conv_norm import ConvNorm
from fewshot_tf.layers.noise import dropout, split_seed

LEAK = 0.1
FEAT_WIDTHS = (64, 160, 320, 640)
# FEAT scales the pictures for its ResNet-12, though not for its Conv4, by miniImageNet's own statistics.
FEAT_MEAN = tuple(value / 255 for value in (120.39586422, 115.59361427, 104.54012653))
FEAT_DEVIATION = tuple(value / 255 for value in (70.68188272, 68.27635443, 72.54505529))
DROP_BLOCK_SIDE, DROP_BLOCK_RAMP_STEPS = 5, 40_000


class ResidualBlock(keras.layers.Layer):
    """Three convolutions beside a 1×1 shortcut, then 2×2 max-pooling."""

    def __init__(self, filters: int, **kwargs: Any) -> None:
        super().__init__(autocast=False, **kwargs)
        self.filters = filters
        self.convolutions = [ConvNorm(filters, name=f"conv{number}") for number in (1, 2, 3)]
        self.shortcut = ConvNorm(filters, kernel_size=1, name="shortcut")

    def build(self, input_shape: Shape) -> None:
        for layer in (self.convolutions[0], self.shortcut):
            layer.build(input_shape)
        for layer in self.convolutions[1:]:
            layer.build((None, None, None, self.filters))

    def call(self, inputs: tf.Tensor, training: bool = False) -> tf.Tensor:
        maps = self.convolutions[0](inputs, training=training)
        for layer in self.convolutions[1:]:
            maps = layer(tf.nn.leaky_relu(maps, LEAK), training=training)
        maps += self.shortcut(inputs, training=training)
        return tf.nn.leaky_relu(tf.nn.max_pool2d(maps, 2, 2, "VALID"), LEAK)


class ResNet12(Backbone):
    """Four residual blocks (Oreshkin et al., 2018), as MetaOptNet and FEAT have them.

    Args:
        widths: each block's channels.
        drop_rate: of the dropout after the first two blocks, and the DropBlock after the last two.
        **kwargs: `Backbone`'s.

    Examples:
        >>> fs.backbones.ResNet12(widths=(8, 16, 32, 64))(np.zeros((2, 32, 32, 3))).shape
        TensorShape([2, 2, 2, 64])
    """

    def __init__(self, widths: Sequence[int] = FEAT_WIDTHS, drop_rate: float = 0.1, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.drop_rate = drop_rate
        self.blocks = [ResidualBlock(width, name=f"block{number}") for number, width in enumerate(widths, 1)]

    def build(self, input_shape: Shape) -> None:
        channels = input_shape[-1]
        for block in self.blocks:
            block.build((None, None, None, channels))
            channels = block.filters
        self.steps_seen = self.add_weight(
            (), "zeros", trainable=False, aggregation="only_first_replica", name="steps_seen"
        )

    def maps(self, inputs: tf.Tensor, training: bool, seed: tf.Tensor | None) -> tf.Tensor:
        if training:
            self.steps_seen.assign(self.steps_seen + 1)
        seeds = split_seed(seed if self.drop_rate else None, len(self.blocks))
        for number, (block, block_seed) in enumerate(zip(self.blocks, seeds, strict=True)):
            inputs = block(inputs, training=training)
            if number < 2:
                inputs = dropout(inputs, self.drop_rate, block_seed)
            elif block_seed is not None:
                ramp = tf.minimum(self.steps_seen / DROP_BLOCK_RAMP_STEPS, 1.0)
                inputs = drop_block(inputs, self.drop_rate * ramp, block_seed)
        return inputs

    def load_torch(self, weights: TorchWeights) -> None:
        if tuple(block.filters for block in self.blocks) == FEAT_WIDTHS:
            self.mean, self.deviation = FEAT_MEAN, FEAT_DEVIATION
        for number, block in enumerate(self.blocks, 1):
            name = f"encoder.layer{number}.0"
            for place, layer in enumerate(block.convolutions, 1):
                weights.fill(layer, f"{name}.conv{place}", f"{name}.bn{place}")
            weights.fill(block.shortcut, f"{name}.downsample.0", f"{name}.downsample.1")


def drop_block(maps: tf.Tensor, rate: tf.Tensor, seed: tf.Tensor) -> tf.Tensor:
    """DropBlock (Ghiasi et al., 2018): zero whole squares, about `rate` of the map, and rescale."""
    size, channels = maps.shape[1], maps.shape[3]
    side = min(DROP_BLOCK_SIDE, size)
    corners = size - side + 1
    chances = tf.random.stateless_uniform([tf.shape(maps)[0], corners, corners, channels], seed)
    starts = tf.cast(chances < rate * size**2 / (side * corners) ** 2, tf.float32)
    margin = [side - 1, side - 1]
    kept = 1 - tf.nn.max_pool2d(tf.pad(starts, [[0, 0], margin, margin, [0, 0]]), side, 1, "VALID")
    return maps * tf.cast(tf.math.divide_no_nan(kept, tf.reduce_mean(kept)), maps.dtype)
