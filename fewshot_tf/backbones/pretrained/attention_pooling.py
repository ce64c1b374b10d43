"""SigLIP's pooling: one learnt query attends to a picture's patches."""

from typing import Any

import keras
import numpy as np
import tensorflow as tf

from fewshot_tf.backbones.backbone import Shape
from fewshot_tf.backbones.pretrained.architecture import Architecture
from fewshot_tf.backbones.pretrained.transformer import (
    SMALL_WEIGHTS,
    activated,
    dense,
    layer_norm,
    load_torch_layer,
    normalised,
    projected,
)
from fewshot_tf.backbones.torch_weights import TorchWeights


class AttentionPooling(keras.layers.Layer):
    """Patches `[count, patches, width]` to `[count, width]`.

    The query is the same for every picture, so it is multiplied into the keys' kernel on loading, and
    only each head's weighted mean of the patches is projected to a value.
    """

    def __init__(self, architecture: Architecture, **kwargs: Any) -> None:
        super().__init__(dtype="float32", **kwargs)
        self.width, self.heads = architecture.width, architecture.heads
        self.activation = architecture.activation
        self.value, self.merge = dense(self.width, "value"), dense(self.width, "merge")
        self.norm = layer_norm("norm", architecture.epsilon)
        self.expand, self.contract = dense(architecture.hidden, "expand"), dense(self.width, "contract")

    def build(self, input_shape: Shape) -> None:
        self.probes = self.add_weight((self.width, self.heads), SMALL_WEIGHTS, name="probes")
        for layer in (self.value, self.merge, self.norm, self.expand):
            layer.build((None, self.width))
        self.contract.build((None, self.expand.units))

    def call(self, patches: tf.Tensor) -> tf.Tensor:
        scores = tf.reshape(patches, [-1, self.width]) @ self.probes.value
        scores = tf.transpose(tf.reshape(scores, [-1, patches.shape[1], self.heads]), [0, 2, 1])
        means = tf.reshape(tf.nn.softmax(scores) @ patches, [-1, self.width])
        values = tf.reshape(projected(self.value, means), [-1, self.heads, self.width])
        columns_of_heads = np.eye(self.heads, dtype=np.float32).repeat(self.width // self.heads, axis=1)
        rows = projected(self.merge, tf.reduce_sum(values * columns_of_heads, axis=1))
        hidden = activated(self.activation, projected(self.expand, normalised(self.norm, rows)))
        return rows + projected(self.contract, hidden)

    def load_torch(self, weights: TorchWeights, name: str) -> None:
        width, heads = self.width, self.heads
        kernels = weights.take(f"{name}.attention.in_proj_weight", (3 * width, width)).reshape(3, width, -1)
        biases = weights.take(f"{name}.attention.in_proj_bias", (3 * width,)).reshape(3, width)
        query = kernels[0] @ weights.take(f"{name}.probe", (1, 1, width))[0, 0] + biases[0]
        # The keys' bias adds the same to every patch's score, which the softmax takes away again.
        probes = (kernels[1].T * query).reshape(width, heads, -1).sum(axis=2)
        self.probes.assign(probes * (width // heads) ** -0.5)
        self.value.set_weights([kernels[2].T, biases[2]])
        load_torch_layer(self.merge, weights, f"{name}.attention.out_proj")
        load_torch_layer(self.norm, weights, f"{name}.layernorm")
        load_torch_layer(self.expand, weights, f"{name}.mlp.fc1")
        load_torch_layer(self.contract, weights, f"{name}.mlp.fc2")
