"""A first convolution's batch statistics, had from its input.

Each output is a weighted sum of nearby pixels, so its mean and variance follow from theirs. That spares
the passes over the largest maps in the network, forwards and backwards. The pixels are taken in 4 × 4
windows, two apart, each of which holds the patches of four outputs.
"""

import itertools

import numpy as np
import tensorflow as tf

COLOURS, WINDOW = 3, 4
# Sums and differences. Neighbouring pixels are nearly equal, so their own moments would lose their
# differences to bfloat16's rounding; in this basis, which bfloat16 holds exactly, they do not.
_WALSH = np.array([[1, 1, 1, 1], [1, 1, -1, -1], [1, -1, -1, 1], [1, -1, 1, -1]])
_BASIS = np.kron(np.kron(_WALSH, _WALSH), [[1, 1, 1], [1, 0, -2], [1, -1, 1]])
_COORDINATES = np.linalg.inv(_BASIS).reshape(-1, WINDOW, WINDOW, COLOURS)
# For each of the four outputs, the map from a kernel's 27 weights to weights on the basis.
_FROM_KERNEL = np.array(
    [
        _COORDINATES[:, r : r + 3, c : c + 3].reshape(len(_BASIS), -1)
        for r, c in itertools.product((0, 1), (0, 1))
    ],
    np.float32,
)


def fits(pictures: tf.Tensor, kernel_size: int, stride: int) -> bool:
    _, rows, columns, channels = pictures.shape
    return (kernel_size, stride, channels) == (3, 1, COLOURS) and rows % 2 == columns % 2 == 0


def with_ones(pictures: tf.Tensor) -> tf.Tensor:
    """A fourth channel of ones, through which `with_offset`'s kernel adds a constant at no cost."""
    return tf.concat([pictures, tf.ones_like(pictures[..., :1])], axis=-1)


def with_offset(kernel: tf.Tensor, offset: tf.Tensor) -> tf.Tensor:
    margins = [1, kernel.shape[0] - 2]  # that place is never padding
    return tf.concat([kernel, tf.pad(offset[None, None, None], [margins, margins, [0, 0], [0, 0]])], axis=2)


def window_moments(pictures_with_ones: tf.Tensor) -> tf.Tensor:
    """The mean product of each two of a window's 48 coordinates and a final 1: float32 `[49, 49]`."""
    size = len(_BASIS) + 1
    basis = np.pad(_BASIS, [(0, 0), (0, 1)]).reshape(WINDOW, WINDOW, COLOURS, size).astype(np.float32)
    basis = tf.cast(with_offset(basis, tf.one_hot(size - 1, size)), pictures_with_ones.dtype)
    windows = tf.nn.conv2d(pictures_with_ones, basis, 2, "SAME")
    count = windows.shape[1] * windows.shape[2]
    windows = tf.reshape(windows, [-1, count, size])
    # A product for each picture, so that their roundings average out.
    return tf.reduce_mean(tf.cast(tf.matmul(windows, windows, transpose_a=True), tf.float32), axis=0) / count


def output_statistics(moments: tf.Tensor, kernel: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
    """The mean and the variance of each of the kernel's outputs."""
    weights = tf.matmul(_FROM_KERNEL, tf.reshape(kernel, [1, -1, kernel.shape[-1]]))
    mean = tf.reduce_mean(moments[-1:, :-1] @ weights, axis=[0, 1])
    square = tf.reduce_mean(tf.reduce_sum(weights * (moments[:-1, :-1] @ weights), axis=1), axis=0)
    return mean, tf.nn.relu(square - tf.square(mean))
