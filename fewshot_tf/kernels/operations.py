"""The kernels as differentiable functions. Ask `fits` first: the C++ trusts the shapes that it is given."""

import os
from typing import Any, NamedTuple

import tensorflow as tf

from fewshot_tf.kernels.library import are_allowed, are_available, library

COLOURS, CHANNEL_MULTIPLE = 3, 32


class Pooled(NamedTuple):
    """A block's result before its normalisation and ReLU, which the next block applies as it reads."""

    maps: tf.Tensor
    scale: tf.Tensor
    offset: tf.Tensor

    def finished(self) -> tf.Tensor:
        return tf.nn.relu(self.maps * self.scale + self.offset)


def fits(inputs: tf.Tensor, *channels: int) -> bool:
    """Whether the kernels may take these maps here, through convolutions with these numbers of channels."""
    is_known = inputs.dtype == tf.float32 and inputs.shape[1:].is_fully_defined()
    is_whole = all(count % CHANNEL_MULTIPLE == 0 for count in channels)
    is_compiled = tf.__internal__.get_enclosing_xla_context() is not None
    return are_allowed() and is_known and is_whole and not is_compiled and are_available()


def are_even_pictures(inputs: tf.Tensor) -> bool:
    _, rows, columns, channels = inputs.shape
    return channels == COLOURS and rows % 2 == columns % 2 == 0


@tf.custom_gradient
def convolve(inputs: tf.Tensor, kernel: tf.Tensor) -> Any:
    """A 3 × 3 convolution, padded with zeros."""

    def backward(given: tf.Tensor) -> list[tf.Tensor]:
        return _like(library().fewshot_convolve_backward(_threads(), inputs, kernel, given), inputs, kernel)

    return _as_maps(library().fewshot_convolve(_threads(), inputs, kernel), inputs, kernel), backward


@tf.custom_gradient
def block(inputs: tf.Tensor, scale: tf.Tensor, offset: tf.Tensor, kernel: tf.Tensor) -> Any:
    """Convolve a `Pooled`'s finished maps: the outputs max-pooled, and their mean and variance unpooled."""
    arguments = (_threads(), inputs, kernel, scale, offset)
    outputs, pooled, mean, variance = library().fewshot_block(*arguments)

    def backward(*given: tf.Tensor) -> list[tf.Tensor]:
        by_inputs, by_kernel, *rest = library().fewshot_block_backward(*arguments, *given, outputs, mean)
        return _like([by_inputs, *rest, by_kernel], inputs, scale, offset, kernel)

    statistics = (tf.ensure_shape(statistic, kernel.shape[-1:]) for statistic in (mean, variance))
    return (_as_maps(pooled, inputs, kernel, 2), *statistics), backward


@tf.custom_gradient
def first_block(pictures: tf.Tensor, kernel: tf.Tensor) -> Any:
    """The pictures, convolved and max-pooled."""
    pooled, winners = library().fewshot_first_block(_threads(), pictures, kernel)

    def backward(given: tf.Tensor) -> list[tf.Tensor | None]:
        by_kernel = library().fewshot_first_block_backward(_threads(), pictures, given, winners)
        return [None, tf.ensure_shape(by_kernel, kernel.shape)]

    return _as_maps(pooled, pictures, kernel, 2), backward


def first_statistics(pictures: tf.Tensor, kernel: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
    """The mean and the variance of `first_block`'s outputs before the pooling."""
    mean, covariance = library().fewshot_patch_moments(_threads(), tf.stop_gradient(pictures))
    weights = tf.reshape(kernel, [-1, kernel.shape[-1]])
    taps = weights.shape[0]
    mean = tf.ensure_shape(mean, [1, taps])
    covariance = tf.ensure_shape(covariance, [taps, taps])
    return (mean @ weights)[0], tf.nn.relu(tf.reduce_sum(weights * (covariance @ weights), axis=0))


def _as_maps(values: tf.Tensor, inputs: tf.Tensor, kernel: tf.Tensor, shrunk: int = 1) -> tf.Tensor:
    count, rows, columns, _ = inputs.shape
    return tf.ensure_shape(values, [count, rows // shrunk, columns // shrunk, kernel.shape[-1]])


def _like(gradients: list[tf.Tensor], *arguments: tf.Tensor) -> list[tf.Tensor]:
    pairs = zip(gradients, arguments, strict=True)
    return [tf.ensure_shape(gradient, argument.shape) for gradient, argument in pairs]


def _threads() -> int:
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    return tf.config.threading.get_intra_op_parallelism_threads() or cores
