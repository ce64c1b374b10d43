"""A convolution and its batch normalisation as one layer, which is where the training speed comes from."""

from typing import Any

import keras
import tensorflow as tf

from fewshot_tf.kernels import operations
from fewshot_tf.layers import patch_statistics
from fewshot_tf.layers.saveable import SaveableLayer

MOMENTUM, EPSILON = 0.9, 1e-5


class ConvNorm(SaveableLayer):
    """Convolution, then batch normalisation with PyTorch's constants, in the dtype of its input.

    There is no bias, which normalisation would cancel. One replica trains with TensorFlow's fused
    kernel; several share their statistics. At test time, and for a first layer in training too, the
    normalisation is folded into the convolution.

    Args:
        filters: the output's channels.
        kernel_size: the side of the kernel.
        stride: its step.
        padded: pad with zeros, evenly on both sides as in PyTorch.

    Examples:
        >>> fs.layers.ConvNorm(16, stride=2)(tf.zeros((2, 8, 8, 3))).shape
        TensorShape([2, 4, 4, 16])
    """

    def __init__(
        self, filters: int, kernel_size: int = 3, stride: int = 1, padded: bool = True, **kwargs: Any
    ) -> None:
        super().__init__(**{"autocast": False, **kwargs})
        self.filters, self.kernel_size, self.stride, self.padded = filters, kernel_size, stride, padded

    def build(self, input_shape: tuple[int | None, ...]) -> None:
        kernel_shape = (self.kernel_size, self.kernel_size, input_shape[-1], self.filters)
        as_in_torch = keras.initializers.VarianceScaling(1 / 3, distribution="uniform")
        self.kernel = self.add_weight(kernel_shape, as_in_torch, name="kernel")
        self.gamma = self.add_weight((self.filters,), "ones", name="gamma")
        self.beta = self.add_weight((self.filters,), "zeros", name="beta")
        statistic = {"shape": (self.filters,), "trainable": False, "aggregation": "only_first_replica"}
        self.moving_mean = self.add_weight(initializer="zeros", name="moving_mean", **statistic)
        self.moving_variance = self.add_weight(initializer="ones", name="moving_variance", **statistic)

    def call(self, inputs: tf.Tensor, training: bool = False) -> tf.Tensor:
        if not (training and self.trainable):
            scale = self._scale(self.moving_variance)
            offset = tf.cast(self.beta - self.moving_mean * scale, inputs.dtype)
            return tf.nn.bias_add(self._convolve(inputs, self.kernel * scale), offset)
        if self.padded and patch_statistics.fits(inputs, self.kernel_size, self.stride):
            outputs, mean, variance = self._normalise_in_kernel(inputs)
        elif _replicas() == 1:
            outputs, mean, variance = self._normalise_fused(self._convolve(inputs, self.kernel.value))
        else:
            outputs, mean, variance = self._normalise_synchronised(self._convolve(inputs, self.kernel.value))
        self._remember(mean, variance)
        return outputs

    def pooled(self, inputs: "tf.Tensor | operations.Pooled", training: bool) -> operations.Pooled:
        """`call` and 2×2 max-pooling in our own kernels, on pictures or on the block before."""
        # Pooling comes before the scale, so a filter whose scale is negative is turned over first.
        sign = tf.where(self.gamma.value < 0, -1.0, 1.0)
        kernel, is_training = self.kernel * sign, training and self.trainable
        if isinstance(inputs, operations.Pooled):
            maps, mean, variance = operations.block(*inputs, kernel)
            inputs = inputs.maps
        else:
            maps = operations.first_block(inputs, kernel)
            mean, variance = operations.first_statistics(inputs, kernel) if is_training else (None, None)
        if is_training:
            own_mean, mean = sign * mean, _over_replicas(sign * mean)
            variance = _over_replicas(variance + tf.square(own_mean - mean))
            self._remember(mean, _unbiased(variance, inputs))
        else:
            mean, variance = self.moving_mean, self.moving_variance
        scale = self._scale(variance)
        return operations.Pooled(maps, sign * scale, self.beta - mean * scale)

    def _remember(self, mean: tf.Tensor, variance: tf.Tensor) -> None:
        self.moving_mean.assign(MOMENTUM * self.moving_mean + (1 - MOMENTUM) * mean)
        self.moving_variance.assign(MOMENTUM * self.moving_variance + (1 - MOMENTUM) * variance)

    def _convolve(self, inputs: tf.Tensor, kernel: tf.Tensor) -> tf.Tensor:
        is_plain = (self.kernel_size, self.stride, self.padded) == (3, 1, True)
        if is_plain and operations.fits(inputs, *kernel.shape[2:]):
            return operations.convolve(inputs, tf.convert_to_tensor(kernel))
        # With a stride, TensorFlow's "SAME" pads one side more than the other; PyTorch pads evenly.
        margin = [self.kernel_size // 2] * 2
        padding = "SAME" if self.stride == 1 else [[0, 0], margin, margin, [0, 0]]
        padding = padding if self.padded else "VALID"
        return tf.nn.conv2d(inputs, tf.cast(kernel, inputs.dtype), self.stride, padding)

    def _scale(self, variance: tf.Tensor) -> tf.Tensor:
        return self.gamma * tf.math.rsqrt(variance + EPSILON)

    def _normalise_fused(self, maps: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor, tf.Tensor]:
        return tf.compat.v1.nn.fused_batch_norm(maps, self.gamma.value, self.beta.value, epsilon=EPSILON)

    def _normalise_in_kernel(self, pictures: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor, tf.Tensor]:
        pictures = patch_statistics.with_ones(pictures)
        moments = _over_replicas(patch_statistics.window_moments(pictures))
        mean, variance = patch_statistics.output_statistics(moments, self.kernel.value)
        scale = self._scale(variance)
        kernel = patch_statistics.with_offset(self.kernel * scale, self.beta - mean * scale)
        return self._convolve(pictures, kernel), mean, _unbiased(variance, pictures)

    def _normalise_synchronised(self, maps: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor, tf.Tensor]:
        values = tf.cast(maps, tf.float32)
        mean = _over_replicas(tf.reduce_mean(values, [0, 1, 2]))
        variance = _over_replicas(tf.reduce_mean(tf.square(values - mean), [0, 1, 2]))
        outputs = (values - mean) * self._scale(variance) + self.beta
        return tf.cast(outputs, maps.dtype), mean, _unbiased(variance, maps)


def _replicas() -> int:
    return tf.distribute.get_strategy().num_replicas_in_sync


def _over_replicas(mean: tf.Tensor) -> tf.Tensor:
    return mean if _replicas() == 1 else tf.distribute.get_replica_context().all_reduce("MEAN", mean)


def _unbiased(variance: tf.Tensor, maps: tf.Tensor) -> tf.Tensor:
    """What the fused kernel, like PyTorch, keeps as the moving variance."""
    count = tf.cast(tf.reduce_prod(tf.shape(maps)[:3]), tf.float32) * _replicas()
    return variance * count / tf.maximum(count - 1, 1)
