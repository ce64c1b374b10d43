"""Adam inside the graph, for heads that fit weights to each episode."""

from collections.abc import Callable

import tensorflow as tf

BETA1 = 0.9
BETA2 = 0.999
EPSILON = 1e-8


def descend(
    gradient: Callable[[tf.Tensor], tf.Tensor], start: tf.Tensor, steps: int, rate: float
) -> tf.Tensor:
    """Adam treats each number alone, so a batch of episodes descends exactly as each would by itself."""

    def step(
        count: tf.Tensor, weights: tf.Tensor, mean: tf.Tensor, square: tf.Tensor
    ) -> tuple[tf.Tensor, ...]:
        slope = gradient(weights)
        mean = BETA1 * mean + (1 - BETA1) * slope
        square = BETA2 * square + (1 - BETA2) * tf.square(slope)
        correction = tf.sqrt(1 - BETA2**count)
        move = mean * (rate * correction / (1 - BETA1**count)) / (tf.sqrt(square) + EPSILON * correction)
        state = (weights - move, mean, square)
        return count + 1, *(tf.ensure_shape(part, start.shape) for part in state)

    zeros = tf.zeros_like(start)
    first_state = (tf.constant(1.0), start, zeros, zeros)
    _, weights, _, _ = tf.while_loop(lambda count, *_: count <= steps, step, first_state)
    return weights
