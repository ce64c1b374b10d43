"""What all backbones share."""

from typing import Any

import keras
import tensorflow as tf

from fewshot_tf.backbones.torch_weights import TorchWeights

IMAGENET_MEAN, IMAGENET_DEVIATION = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)
Shape = tuple[int | None, ...]


class Backbone(keras.layers.Layer):
    """Pictures `[count, size, size, 3]`, 0 to 255, to float32 maps `[count, rows, columns, channels]`.

    Training steps compute in `training_dtype`. Everything else is float32, so validation, the test
    and the SavedModel agree, and the saved model does not depend on the precision that trained it.

    Args:
        ink: read pictures as dark ink on white (1 to 0), not with ImageNet's mean and deviation.
        pooling: "average" overrides the backbone's own way to pool its map.
    """

    convolutional = True

    def __init__(self, ink: bool = False, pooling: str = "own", **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.ink, self.pooling = ink, pooling
        self.training_dtype = "float32"

    def call(self, pictures: tf.Tensor, training: bool = False, seed: tf.Tensor | None = None) -> tf.Tensor:
        training = bool(training) and self.trainable
        inputs = tf.cast(self._normalise(pictures), self.training_dtype if training else "float32")
        if training or not self.convolutional:
            return tf.cast(self.maps(inputs, training, seed if training else None), tf.float32)
        # A lone picture goes twice: on AVX2, oneDNN convolves a batch of one a hundred times slower.
        count = tf.shape(inputs)[0]
        inputs = tf.concat([inputs, inputs[: tf.cast(count == 1, tf.int32)]], axis=0)
        return self.maps(inputs, False, None)[:count]

    def maps(self, inputs: tf.Tensor, training: bool, seed: tf.Tensor | None) -> tf.Tensor:
        """The network itself, on normalised pictures and in their dtype."""
        raise NotImplementedError

    def pool(self, maps: tf.Tensor) -> tf.Tensor:
        """Maps to `[count, channels]`."""
        return self.own_pool(maps) if self.pooling == "own" else tf.reduce_mean(maps, axis=[1, 2])

    def own_pool(self, maps: tf.Tensor) -> tf.Tensor:
        return tf.reduce_mean(maps, axis=[1, 2])

    def load_torch(self, weights: TorchWeights) -> None:
        """Fill the built backbone from tensors with PyTorch's names and layouts."""
        raise NotImplementedError

    def load_pretrained(self) -> None:
        """Fill the built backbone with its published weights, if it is one that has them."""

    def _normalise(self, pictures: tf.Tensor) -> tf.Tensor:
        pictures = tf.cast(pictures, tf.float32)
        if self.ink:
            return 1 - pictures / 255
        # Broadcasting along whole rows is several times faster than along three channels.
        size = pictures.shape[2]
        mean, deviation = (255 * tf.tile(values, [size]) for values in (IMAGENET_MEAN, IMAGENET_DEVIATION))
        rows = (tf.reshape(pictures, [-1, size * 3]) - mean) * (1 / deviation)
        return tf.reshape(rows, [-1, *pictures.shape[1:]])
