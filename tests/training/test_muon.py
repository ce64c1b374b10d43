import keras
import numpy as np

from fewshot_tf.training.muon import ConvolutionMuon


def test_a_kernels_step_has_its_gradients_directions_at_nearly_equal_lengths():
    rng = np.random.default_rng(0)
    left, right = (np.linalg.qr(rng.normal(size=shape))[0] for shape in ((36, 8), (8, 8)))
    gradient = (left * np.geomspace(1, 30, 8) @ right.T).astype("float32")
    kernel, bias = keras.Variable(np.zeros((3, 3, 4, 8), "float32")), keras.Variable(np.zeros(8, "float32"))
    gradients = [keras.ops.array(gradient.reshape(3, 3, 4, 8)), keras.ops.array(gradient[0])]
    ConvolutionMuon(0.01).apply(gradients, [kernel, bias])
    step = -left.T @ kernel.numpy().reshape(36, 8) @ right
    lengths = np.diag(step)
    np.testing.assert_allclose(step, np.diag(lengths), atol=1e-5)
    assert 0 < lengths.max() < 2 * lengths.min()
    np.testing.assert_allclose(bias.numpy(), -0.01 * np.sign(gradient[0]), rtol=1e-2)
