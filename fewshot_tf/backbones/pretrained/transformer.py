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


def dense(units: int, name: str) -> keras.layers.Dense:
    return keras.layers.Dense(units, kernel_initializer=SMALL_WEIGHTS, dtype="float32", name=name)


def layer_norm(name: str) -> keras.layers.LayerNormalization:
    return keras.layers.LayerNormalization(epsilon=EPSILON, dtype="float32", name=name)


def applied(layer: keras.Layer, rows: tf.Tensor) -> tf.Tensor:
    """The float32 layer's result in the rows' dtype. A bfloat16 step multiplies in bfloat16 too."""
    if rows.dtype != tf.float32 and isinstance(layer, keras.layers.Dense):
        return tf.nn.bias_add(rows @ tf.cast(layer.kernel, rows.dtype), tf.cast(layer.bias, rows.dtype))
    return tf.cast(layer(rows), rows.dtype)


def load_torch_layer(layer: keras.Layer, weights: TorchWeights, name: str) -> None:
    """Read a `Linear` or a `LayerNorm`."""
    scale, offset = layer.weights
    scale.assign(weights.take(f"{name}.weight", tuple(scale.shape)[::-1]).T)
    offset.assign(weights.take(f"{name}.bias", offset.shape))


class TransformerBlock(keras.layers.Layer):
    """Self-attention, then a two-layer network; each is normalised before and scaled after.

    Args:
        first_only: return only each picture's first token, which is all that a last block is asked for.
    """

    def __init__(self, width: int, heads: int, first_only: bool, **kwargs: Any) -> None:
        super().__init__(autocast=False, **kwargs)
        self.width, self.heads, self.first_only = width, heads, first_only
        self.norm1, self.norm2 = layer_norm("norm1"), layer_norm("norm2")
        self.query, self.key = dense(width, "query"), dense(width, name="key")
        self.value, self.merge = dense(width, name="value"), dense(width, name="merge")
        self.expand, self.contract = dense(4 * width, name="expand"), dense(width, name="contract")

    def build(self, input_shape: Shape) -> None:
        for layer in self._torch_layers().values():
            layer.build((None, self.expand.units if layer is self.contract else self.width))
        self.scale1 = self.add_weight((self.width,), "ones", name="scale1")
        self.scale2 = self.add_weight((self.width,), "ones", name="scale2")

    def call(self, rows: tf.Tensor, *, tokens: int) -> tf.Tensor:
        normal = asking = applied(self.norm1, rows)
        if self.first_only:
            rows, asking = rows[::tokens], normal[::tokens]
        query = self._by_head(applied(self.query, asking), 1 if self.first_only else tokens)
        key, value = (self._by_head(applied(layer, normal), tokens) for layer in (self.key, self.value))
        weights = tf.nn.softmax(tf.matmul(query, key, transpose_b=True) * query.shape[-1] ** -0.5)
        attended = tf.reshape(tf.transpose(weights @ value, [0, 2, 1, 3]), [-1, self.width])
        rows += applied(self.merge, attended) * tf.cast(self.scale1.value, rows.dtype)
        hidden = tf.nn.gelu(applied(self.expand, applied(self.norm2, rows)))
        return rows + applied(self.contract, hidden) * tf.cast(self.scale2.value, rows.dtype)

    def load_torch(self, weights: TorchWeights, name: str) -> None:
        for part, layer in self._torch_layers().items():
            load_torch_layer(layer, weights, f"{name}.{part}")
        self.scale1.assign(weights.take(f"{name}.layer_scale1.lambda1", (self.width,)))
        self.scale2.assign(weights.take(f"{name}.layer_scale2.lambda1", (self.width,)))

    def _by_head(self, rows: tf.Tensor, tokens: int) -> tf.Tensor:
        """Rows to `[count, heads, tokens, width / heads]`."""
        split = tf.reshape(rows, [-1, tokens, self.heads, self.width // self.heads])
        return tf.transpose(split, [0, 2, 1, 3])

    def _torch_layers(self) -> dict[str, keras.Layer]:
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
