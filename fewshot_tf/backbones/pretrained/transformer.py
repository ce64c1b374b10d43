"""The layers of a vision transformer. Tokens are rows, `[count × tokens, width]`, in any float dtype.

Flat rows keep every projection one matrix product, which TensorFlow fuses with its bias and GELU.
"""

from typing import Any

import keras
import tensorflow as tf

from fewshot_tf.backbones.backbone import Shape
from fewshot_tf.backbones.torch_weights import TorchWeights

EPSILON = 1e-6
SMALL_WEIGHTS = {"class_name": "RandomUniform", "config": {"minval": -0.035, "maxval": 0.035}}


class Linear(keras.layers.Layer):
    def __init__(self, units: int, **kwargs: Any) -> None:
        super().__init__(autocast=False, **kwargs)
        self.units = units

    def build(self, input_shape: Shape) -> None:
        self.kernel = self.add_weight((input_shape[-1], self.units), SMALL_WEIGHTS, name="kernel")
        self.bias = self.add_weight((self.units,), "zeros", name="bias")

    def call(self, rows: tf.Tensor) -> tf.Tensor:
        kernel, bias = (tf.cast(weight.value, rows.dtype) for weight in (self.kernel, self.bias))
        return tf.nn.bias_add(rows @ kernel, bias)

    def load_torch(self, weights: TorchWeights, name: str) -> None:
        self.kernel.assign(weights.take(f"{name}.weight", (self.units, self.kernel.shape[0])).T)
        self.bias.assign(weights.take(f"{name}.bias", (self.units,)))


class LayerNorm(keras.layers.Layer):
    def __init__(self, **kwargs: Any) -> None:
        super().__init__(autocast=False, **kwargs)

    def build(self, input_shape: Shape) -> None:
        self.gamma = self.add_weight(input_shape[-1:], "ones", name="gamma")
        self.beta = self.add_weight(input_shape[-1:], "zeros", name="beta")

    def call(self, rows: tf.Tensor) -> tf.Tensor:
        values = tf.cast(rows, tf.float32)
        mean, variance = tf.nn.moments(values, [1], keepdims=True)
        normal = tf.nn.batch_normalization(values, mean, variance, self.beta.value, self.gamma.value, EPSILON)
        return tf.cast(normal, rows.dtype)

    def load_torch(self, weights: TorchWeights, name: str) -> None:
        self.gamma.assign(weights.take(f"{name}.weight", self.gamma.shape))
        self.beta.assign(weights.take(f"{name}.bias", self.beta.shape))


class TransformerBlock(keras.layers.Layer):
    """Self-attention, then a two-layer network; each is normalised before and scaled after.

    Args:
        first_only: return only each picture's first token, which is all that a last block is asked for.
    """

    def __init__(self, width: int, heads: int, first_only: bool, **kwargs: Any) -> None:
        super().__init__(autocast=False, **kwargs)
        self.width, self.heads, self.first_only = width, heads, first_only
        self.norm1, self.norm2 = LayerNorm(name="norm1"), LayerNorm(name="norm2")
        self.query, self.key = Linear(width, name="query"), Linear(width, name="key")
        self.value, self.merge = Linear(width, name="value"), Linear(width, name="merge")
        self.expand, self.contract = Linear(4 * width, name="expand"), Linear(width, name="contract")

    def build(self, input_shape: Shape) -> None:
        for layer in self._torch_layers().values():
            layer.build((None, self.expand.units if layer is self.contract else self.width))
        self.scale1 = self.add_weight((self.width,), "ones", name="scale1")
        self.scale2 = self.add_weight((self.width,), "ones", name="scale2")

    def call(self, rows: tf.Tensor, *, tokens: int) -> tf.Tensor:
        normal = asking = self.norm1(rows)
        if self.first_only:
            rows, asking = rows[::tokens], normal[::tokens]
        query = self._by_head(self.query(asking), 1 if self.first_only else tokens)
        key, value = (self._by_head(layer(normal), tokens) for layer in (self.key, self.value))
        weights = tf.nn.softmax(tf.matmul(query, key, transpose_b=True) * query.shape[-1] ** -0.5)
        attended = tf.reshape(tf.transpose(weights @ value, [0, 2, 1, 3]), [-1, self.width])
        rows += self.merge(attended) * tf.cast(self.scale1.value, rows.dtype)
        hidden = tf.nn.gelu(self.expand(self.norm2(rows)))
        return rows + self.contract(hidden) * tf.cast(self.scale2.value, rows.dtype)

    def load_torch(self, weights: TorchWeights, name: str) -> None:
        for part, layer in self._torch_layers().items():
            layer.load_torch(weights, f"{name}.{part}")
        self.scale1.assign(weights.take(f"{name}.layer_scale1.lambda1", (self.width,)))
        self.scale2.assign(weights.take(f"{name}.layer_scale2.lambda1", (self.width,)))

    def _by_head(self, rows: tf.Tensor, tokens: int) -> tf.Tensor:
        """Rows to `[count, heads, tokens, width / heads]`."""
        split = tf.reshape(rows, [-1, tokens, self.heads, self.width // self.heads])
        return tf.transpose(split, [0, 2, 1, 3])

    def _torch_layers(self) -> dict[str, Linear | LayerNorm]:
        return {
            "norm1": self.norm1,
            "attention.attention.query": self.query,
            "attention.attention.key": self.key,
            "attention.attention.value": self.value,
            "attention.output.dense": self.merge,
            "norm2": self.norm2,
            "mlp.fc1": self.expand,
            "mlp.fc2": self.contract,
        }
