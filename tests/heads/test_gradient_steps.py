"""MAML and ANIL against backpropagation by hand, and their outer gradients against finite differences."""

import keras
import numpy as np
import pytest
import tensorflow as tf

import fewshot_tf as fs
from tests.synthetic import softmax

STEPS, RATE = 3, 0.7
RANDOM = np.random.default_rng(0)
SUPPORT, QUERY = RANDOM.normal(size=(5, 3)), RANDOM.normal(size=(4, 3))
LABELS, ANSWERS = np.eye(3)[[0, 0, 1, 2, 2]], np.eye(3)[[2, 0, 1, 1]]
KERNEL = RANDOM.normal(size=(3, 4))


def forward(weights, inputs):
    kernel, layer, bias = weights
    return np.tanh(inputs @ kernel) @ layer + bias


def gradients(weights, inputs, targets):
    hidden, errors = np.tanh(inputs @ weights[0]), (softmax(forward(weights, inputs)) - targets) / len(inputs)
    return inputs.T @ (errors @ weights[1].T * (1 - hidden**2)), hidden.T @ errors, errors.sum(0)


def adapted(kernel, head):
    weights, rates = (kernel, np.zeros((4, 3)), np.zeros(3)), (RATE * (head == "Maml"), RATE, RATE)
    for _ in range(STEPS):
        slopes = gradients(weights, SUPPORT, LABELS)
        weights = [weight - rate * slope for weight, rate, slope in zip(weights, rates, slopes, strict=True)]
    return weights


def query_loss(kernel, head):
    return -(ANSWERS * np.log(softmax(forward(adapted(kernel, head), QUERY)))).sum(-1).mean()


@pytest.mark.parametrize("second_order", [True, False])
@pytest.mark.parametrize("head", ["Maml", "Anil"])
def test_logits_and_outer_gradient(head, second_order):
    backbone = keras.Sequential([keras.layers.Flatten(), keras.layers.Dense(4, "tanh", use_bias=False)])
    steps = getattr(fs.heads, head)(steps=STEPS, rate=RATE, second_order=second_order)
    model = fs.FewShotModel(backbone=backbone, head=steps, size=1)
    backbone.set_weights([KERNEL])
    episode = fs.Episode.from_arrays(SUPPORT[:, None, None], LABELS.argmax(-1), QUERY[:, None, None])
    with tf.GradientTape() as tape:
        logits = model(episode).logits[0, 0]
        loss = tf.reduce_mean(tf.nn.softmax_cross_entropy_with_logits(ANSWERS, logits))
    np.testing.assert_allclose(logits, forward(adapted(KERNEL, head), QUERY), atol=1e-5)

    nudges = 1e-6 * np.eye(KERNEL.size).reshape(-1, *KERNEL.shape)
    exact = [(query_loss(KERNEL + nudge, head) - query_loss(KERNEL - nudge, head)) / 2e-6 for nudge in nudges]
    first_order = gradients(adapted(KERNEL, head), QUERY, ANSWERS)[0].ravel()
    assert np.abs(exact - first_order).max() > 0.01
    (found,) = tape.gradient(loss, backbone.weights)
    np.testing.assert_allclose(np.ravel(found), exact if second_order else first_order, atol=1e-5)

    backbone.trainable = False
    np.testing.assert_array_equal(model(episode).logits[0, 0], logits)
