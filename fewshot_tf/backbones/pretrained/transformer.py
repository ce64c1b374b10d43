"""The layers of a transformer. Tokens are float32 rows, `[count × tokens, width]`.

Flat rows keep every projection one matrix product.
Products may be taken in bfloat16; the sum that runs through the blocks, and its norms, never are.
"""

import math
from typing import Any

import keras
import tensorflow as tf

from fewshot_tf.backbones.backbone import Shape
from fewshot_tf.backbones.pretrained.architecture import Architecture
from fewshot_tf.backbones.pretrained.fusing import fusable
from fewshot_tf.backbones.torch_weights import TorchWeights

SMALL_WEIGHTS = {"class_name": "RandomUniform", "config": {"minval": -0.035, "maxval": 0.035}}
PARTS = ("norm1", "query", "key", "value", "merge", "norm2", "expand", "contract")
_BERT_ATTENTION = [
    f"attention.{name}" for name in ("attention.query", "attention.key", "attention.value", "output.dense")
]
_SIGLIP_ATTENTION = [f"self_attn.{name}_proj" for name in ("q", "k", "v", "out")]
TORCH_NAMES = {
    "dinov2": ("norm1", *_BERT_ATTENTION, "norm2", "mlp.fc1", "mlp.fc2"),
    "siglip": ("layer_norm1", *_SIGLIP_ATTENTION, "layer_norm2", "mlp.fc1", "mlp.fc2"),
    "vit": ("layernorm_before", *_BERT_ATTENTION, "layernorm_after", "intermediate.dense", "output.dense"),
}


def dense(units: int, name: str, use_bias: bool = True) -> keras.layers.Dense:
    return keras.layers.Dense(
        units, use_bias=use_bias, kernel_initializer=SMALL_WEIGHTS, dtype="float32", name=name
    )


def layer_norm(name: str, epsilon: float) -> keras.layers.LayerNormalization:
    return keras.layers.LayerNormalization(epsilon=epsilon, dtype="float32", name=name)


@fusable
def projected(layer: keras.layers.Dense, rows: tf.Tensor) -> tf.Tensor:
    """In the rows' dtype."""
    product = rows @ tf.cast(tf.convert_to_tensor(layer.kernel), rows.dtype)
    if not layer.use_bias:
        return product
    if rows.dtype != tf.float32:
        return tf.nn.bias_add(product, tf.cast(layer.bias.value, rows.dtype))
    # The reshapes keep TensorFlow from fusing the bias in: on AVX2 its fused product has half the speed.
    apart = tf.nn.bias_add(tf.reshape(product, [1, -1, layer.units]), layer.bias.value)
    return tf.reshape(apart, [-1, layer.units])


@fusable
def normalised(layer: keras.layers.LayerNormalization, rows: tf.Tensor) -> tf.Tensor:
    centred = rows - tf.reduce_mean(rows, axis=-1, keepdims=True)
    variance = tf.reduce_mean(tf.square(centred), axis=-1, keepdims=True)
    return centred * tf.math.rsqrt(variance + layer.epsilon) * layer.gamma.value + layer.beta.value


def activated(name: str, rows: tf.Tensor) -> tf.Tensor:
    if name == "swiglu":
        gate, values = tf.split(rows, 2, axis=-1)
        return gate * tf.sigmoid(gate) * values
    return gelu(rows, name == "gelu_tanh")


@fusable
def gelu(rows: tf.Tensor, approximate: bool) -> tf.Tensor:
    """Both forms are written as TensorFlow's fusion and the converters know them, factor by factor."""
    if approximate:
        return tf.nn.gelu(rows, approximate=True)
    return rows * 0.5 * (tf.math.erf(rows * math.sqrt(0.5)) + 1.0)


@fusable
def attended(query: tf.Tensor, key: tf.Tensor, value: tf.Tensor, heads: int) -> tf.Tensor:
    """Scaled dot-product attention. All are `[count, tokens, width]`; the query may have fewer tokens."""
    width = query.shape[2]

    def by_head(sequences: tf.Tensor) -> tf.Tensor:
        split = tf.reshape(sequences, [-1, sequences.shape[1], heads, width // heads])
        return tf.transpose(split, [0, 2, 1, 3])

    scores = tf.matmul(by_head(query * (width // heads) ** -0.5), by_head(key), transpose_b=True)
    means = tf.nn.softmax(scores) @ by_head(value)
    return tf.reshape(tf.transpose(means, [0, 2, 1, 3]), [-1, query.shape[1], width])


def load_torch_layer(layer: keras.Layer, weights: TorchWeights, name: str) -> None:
    """Read a `Linear` or a `LayerNorm`."""
    for weight, part in zip(layer.weights, ("weight", "bias"), strict=False):
        weight.assign(tf.transpose(weights.take(f"{name}.{part}", tuple(weight.shape)[::-1])))


class TransformerBlock(keras.layers.Layer):
    """Self-attention, then a two-layer network; each is normalised before, and in DINOv2 scaled after."""

    def __init__(self, architecture: Architecture, **kwargs: Any) -> None:
        super().__init__(autocast=False, dtype="float32", **kwargs)
        self.family, self.activation = architecture.family, architecture.activation
        self.width, self.heads, self.hidden = architecture.width, architecture.heads, architecture.hidden
        self.norm1, self.norm2 = (layer_norm(name, architecture.epsilon) for name in ("norm1", "norm2"))
        self.query, self.key, self.value = (
            dense(self.width, name, architecture.attention_bias) for name in ("query", "key", "value")
        )
        self.merge = dense(self.width, "merge")
        self.expand = dense(self.hidden * (2 if self.activation == "swiglu" else 1), "expand")
        self.contract = dense(self.width, "contract")

    def build(self, input_shape: Shape) -> None:
        for part in PARTS:
            getattr(self, part).build((None, self.hidden if part == "contract" else self.width))
        if self.family == "dinov2":
            self.scale1 = self.add_weight((self.width,), "ones", name="scale1")
            self.scale2 = self.add_weight((self.width,), "ones", name="scale2")

    def step(
        self, rows: tf.Tensor, tokens: int, dtype: tf.DType = tf.float32, only: int | None = None
    ) -> tf.Tensor:
        """The rows after this block. With `only`, just the token at that place in each sequence."""
        return self.feed_forward(self.attend(rows, tokens, dtype, only), dtype)

    def attend(
        self, rows: tf.Tensor, tokens: int, dtype: tf.DType = tf.float32, only: int | None = None
    ) -> tf.Tensor:
        """The first half of `step`."""
        normal = tf.cast(normalised(self.norm1, rows), dtype)
        asking, asking_tokens = normal, tokens
        if only is not None:
            rows = rows[only::tokens]
            asking, asking_tokens = normal[only::tokens], 1
        query = tf.reshape(projected(self.query, asking), [-1, asking_tokens, self.width])
        key = tf.reshape(projected(self.key, normal), [-1, tokens, self.width])
        value = tf.reshape(projected(self.value, normal), [-1, tokens, self.width])
        means = tf.reshape(attended(query, key, value, self.heads), [-1, self.width])
        return self._added(rows, projected(self.merge, means), "scale1")

    def feed_forward(self, rows: tf.Tensor, dtype: tf.DType = tf.float32) -> tf.Tensor:
        """The second half of `step`."""
        normal = tf.cast(normalised(self.norm2, rows), dtype)
        hidden = activated(self.activation, projected(self.expand, normal))
        return self._added(rows, projected(self.contract, hidden), "scale2")

    def load_torch(self, weights: TorchWeights, name: str) -> None:
        names = dict(zip(PARTS, TORCH_NAMES[self.family], strict=True))
        if self.activation == "swiglu":
            names |= {"expand": "mlp.weights_in", "contract": "mlp.weights_out"}
        for part, torch_name in names.items():
            load_torch_layer(getattr(self, part), weights, f"{name}.{torch_name}")
        if self.family == "dinov2":
            self.scale1.assign(weights.take(f"{name}.layer_scale1.lambda1", (self.width,)))
            self.scale2.assign(weights.take(f"{name}.layer_scale2.lambda1", (self.width,)))

    def _added(self, rows: tf.Tensor, change: tf.Tensor, scale: str) -> tf.Tensor:
        change = tf.cast(change, tf.float32)
        return rows + (change * getattr(self, scale).value if self.family == "dinov2" else change)
