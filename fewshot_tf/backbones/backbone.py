"""What all backbones share."""

from collections.abc import Sequence
from typing import Any

import tensorflow as tf

from fewshot_tf.backbones.torch_weights import TorchWeights
from fewshot_tf.layers.noise import training_seed
from fewshot_tf.layers.saveable import SaveableLayer

IMAGENET_MEAN, IMAGENET_DEVIATION = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)
Shape = tuple[int | None, ...]


class Backbone(SaveableLayer):
    """Pictures `[count, size, size, 3]`, 0 to 255, to float32 maps `[count, rows, columns, channels]`.

    Training steps compute in `training_dtype`. Everything else is float32, so validation, the test
    and the SavedModel agree, and the saved model does not depend on the precision that trained it.

    Args:
        ink: read pictures as dark ink on white (1 to 0), not by a mean and a deviation.
        mean: of each colour, from 0 to 1; by default ImageNet's.
        deviation: likewise.

    Examples:
        >>> class Patches(fs.backbones.Backbone):
        ...     def maps(self, inputs, training, seed):
        ...         return keras.ops.average_pool(inputs, 8)
        >>> Patches()(np.zeros((2, 32, 32, 3))).shape
        TensorShape([2, 4, 4, 3])
    """

    convolutional = True

    def __init__(
        self,
        ink: bool = False,
        mean: Sequence[float] = IMAGENET_MEAN,
        deviation: Sequence[float] = IMAGENET_DEVIATION,
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        self.ink, self.mean, self.deviation = ink, tuple(mean), tuple(deviation)
        self.training_dtype = "float32"

    def call(self, pictures: tf.Tensor, training: bool = False, seed: tf.Tensor | None = None) -> tf.Tensor:
        training = bool(training) and self.trainable
        inputs = self._inputs(pictures, training)
        return tf.cast(self.maps(inputs, training, training_seed(training, seed)), tf.float32)

    def _inputs(self, pictures: tf.Tensor, training: bool) -> tf.Tensor:
        return tf.cast(self._normalise(pictures), self.training_dtype if training else "float32")

    def maps(self, inputs: tf.Tensor, training: bool, seed: tf.Tensor | None) -> tf.Tensor:
        """The network itself, on normalised pictures and in their dtype."""
        raise NotImplementedError

    def pool(self, maps: tf.Tensor) -> tf.Tensor:
        """Maps to `[count, channels]`."""
        return tf.reduce_mean(maps, axis=[1, 2])

    def load_torch(self, weights: TorchWeights) -> None:
        """Fill the built backbone from tensors with PyTorch's names and layouts."""
        raise NotImplementedError

    def load_pretrained(self) -> None:
        """Fill the built backbone with its published weights, if it is one that has them."""

    def get_config(self) -> dict[str, Any]:
        config = super().get_config()  # weights that were loaded may have brought their own scaling
        return config | ({"mean": self.mean, "deviation": self.deviation} if "name" in config else {})

    def _normalise(self, pictures: tf.Tensor) -> tf.Tensor:
        pictures = tf.cast(pictures, tf.float32)
        if self.ink:
            return 1 - pictures / 255
        # Broadcasting along whole rows is several times faster than along three channels.
        size = pictures.shape[2]
        mean, deviation = (255 * tf.tile(list(values), [size]) for values in (self.mean, self.deviation))
        rows = (tf.reshape(pictures, [-1, size * 3]) - mean) * (1 / deviation)
        return tf.reshape(rows, [-1, *pictures.shape[1:]])
