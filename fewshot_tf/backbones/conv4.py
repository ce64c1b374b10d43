"""Conv4-64 (Vinyals et al., 2016) and Conv4-512 (Gidaris et al., 2019)."""

from collections.abc import Sequence
from typing import Any

import tensorflow as tf

from fewshot_tf.backbones.backbone import Backbone, Shape
from fewshot_tf.backbones.torch_weights import TorchWeights
from fewshot_tf.kernels import operations
from fewshot_tf.layers.conv_norm import ConvNorm


class Conv4(Backbone):
    """Four blocks of convolution, batch normalisation, ReLU and 2×2 max-pooling (Vinyals et al., 2016).

    Args:
        widths: each block's channels. Conv4-512 (Gidaris et al., 2019) has 96, 128, 256 and 512.
        **kwargs: `Backbone`'s.

    Examples:
        >>> fs.backbones.Conv4()(np.zeros((2, 84, 84, 3))).shape
        TensorShape([2, 5, 5, 64])
    """

    def __init__(self, widths: Sequence[int] = (64, 64, 64, 64), **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.blocks = [ConvNorm(width, name=f"block{number}") for number, width in enumerate(widths, 1)]

    def build(self, input_shape: Shape) -> None:
        channels = input_shape[-1]
        for block in self.blocks:
            block.build((None, None, None, channels))
            channels = block.filters

    def call(
        self, pictures: tf.Tensor, training: bool = False, seed: tf.Tensor | None = None, fine: bool = False
    ) -> tf.Tensor:
        """`fine` gives the last block's input and then its unpooled output, along the channels."""
        if not fine:
            return super().call(pictures, training, seed)
        training = bool(training) and self.trainable
        maps = _through(self.blocks[:-1], self._inputs(pictures, training), training)
        return tf.cast(tf.concat([maps, tf.nn.relu(self.blocks[-1](maps, training=training))], -1), "float32")

    def maps(self, inputs: tf.Tensor, training: bool, seed: tf.Tensor | None) -> tf.Tensor:
        return _through(self.blocks, inputs, training)

    def pool(self, maps: tf.Tensor) -> tf.Tensor:
        return tf.reduce_max(maps, axis=[1, 2])

    def load_torch(self, weights: TorchWeights) -> None:
        for number, block in enumerate(self.blocks):
            weights.fill(block, f"encoder.{number}.0", f"encoder.{number}.1")


def _through(blocks: Sequence[ConvNorm], inputs: tf.Tensor, training: bool) -> tf.Tensor:
    if operations.fits(inputs, *(block.filters for block in blocks)) and operations.are_even_pictures(inputs):
        for block in blocks:
            inputs = block.pooled(inputs, training)
        return inputs.finished()
    for block in blocks:
        # Pooling first gives the same values, and leaves ReLU a quarter of the data.
        inputs = tf.nn.relu(tf.nn.max_pool2d(block(inputs, training=training), 2, 2, "VALID"))
    return inputs
