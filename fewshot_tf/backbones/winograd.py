"""A 3 × 3 convolution as matrix products: Winograd's minimal filtering (Lavin and Gray, 2016).

Each tile of the map and the kernel are read as polynomials and evaluated at a few points, where
convolving is multiplying. That takes a quarter of the arithmetic, and the two gradients share most of it.
"""

import functools
import math

import numpy as np
import tensorflow as tf

# More points make larger tiles, and round worse: these eight and infinity keep to 1e-4 in float32.
POINTS = (0, 1, -1, 2, -2, 1 / 2, -1 / 2, -1 / 4)


def pays(maps: tf.Tensor, kernel: tf.Tensor) -> bool:
    """The transforms cost in proportion to the map's side, and the saving to its channels."""
    side, width = maps.shape[1:3]
    return kernel.shape[0] == 3 and side == width and 4 <= side <= 0.75 * min(kernel.shape[2:])


def convolve(maps: tf.Tensor, kernel: tf.Tensor) -> tf.Tensor:
    """`tf.nn.conv2d(maps, kernel, 1, "SAME")` for square float32 maps."""
    side, (channels, filters) = maps.shape[1], kernel.shape[2:]
    to_points, kernel_to_points, from_points = _transforms(side)
    points, tiles = len(kernel_to_points), len(to_points) // len(kernel_to_points)
    length = points * tiles

    weights = tf.matmul(np.kron(kernel_to_points, kernel_to_points), tf.reshape(kernel, [9, -1]))
    values = tf.matmul(to_points[None], tf.reshape(maps, [-1, side, side * channels]))  # down
    values = tf.matmul(to_points[None], tf.reshape(values, [-1, side, channels]))  # across
    values = tf.transpose(tf.reshape(values, [-1, points, tiles, points, tiles * channels]), [1, 3, 0, 2, 4])
    values = tf.reshape(values, [points**2, -1, channels]) @ tf.reshape(weights, [-1, channels, filters])
    values = tf.transpose(tf.reshape(values, [points, points, -1, tiles, tiles * filters]), [2, 0, 3, 1, 4])
    values = tf.matmul(from_points[None], tf.reshape(values, [-1, length, filters]))
    values = tf.matmul(from_points[None], tf.reshape(values, [-1, length, side * filters]))
    return tf.reshape(values, [-1, side, side, filters])


@functools.cache
def _transforms(side: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Along one axis: `[points × tiles, side]`, `[points, 3]` and `[side, points × tiles]`."""
    tiles = math.ceil(side / (len(POINTS) - 1))
    tile = math.ceil(side / tiles)
    points = tile + 2

    def evaluation(terms: int) -> np.ndarray:
        return np.vstack([np.vander(POINTS[: points - 1], terms, increasing=True), np.eye(terms)[-1]])

    entering = np.zeros((points, tiles, tiles * tile + 2))
    leaving = np.zeros((tiles * tile, points, tiles))
    for number in range(tiles):
        first = number * tile
        entering[:, number, first : first + points] = np.linalg.inv(evaluation(points)).T
        leaving[first : first + tile, :, number] = evaluation(tile).T
    # Columns left out here stand for the zeros around the map.
    to_points = entering[..., 1 : side + 1].reshape(-1, side)
    from_points = leaving[:side].reshape(side, -1)
    return to_points.astype(np.float32), evaluation(3).astype(np.float32), from_points.astype(np.float32)
