import numpy as np
import pytest
import tensorflow as tf

from fewshot_tf.backbones import winograd


@pytest.mark.parametrize("side", [4, 5, 7, 8, 10, 16, 21, 42])
def test_outputs_and_gradients_are_the_direct_convolutions(side):
    rng = np.random.default_rng(side)
    shapes = [(3, side, side, 6), (3, 3, 6, 5), (3, side, side, 5)]
    maps, kernel, upstream = (tf.constant(rng.normal(size=shape), tf.float32) for shape in shapes)

    def with_gradients(convolve):
        with tf.GradientTape() as tape:
            tape.watch([maps, kernel])
            outputs = convolve(maps, kernel)
        return [outputs, *tape.gradient(outputs, [maps, kernel], upstream)]

    direct = with_gradients(lambda maps, kernel: tf.nn.conv2d(maps, kernel, 1, "SAME"))
    for found, expected in zip(with_gradients(winograd.convolve), direct, strict=True):
        assert np.linalg.norm(found - expected) < 1e-4 * np.linalg.norm(expected)
