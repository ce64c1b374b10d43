"""Tiny transformers in ONNX Runtime, against the Keras layer that they were made from."""

import numpy as np
import pytest

from fewshot_tf.backbones.layer_statistics import LayerStatistics
from fewshot_tf.backbones.pretrained.hub import folder_checkpoint
from fewshot_tf.backbones.pretrained.vit import pretrained_transformer
from fewshot_tf.backbones.runtime.conversion import converted, restore_weights
from fewshot_tf.backbones.runtime.network import ROWS, RuntimeNetwork
from fewshot_tf.backbones.runtime.rounding import rounded_kernel


def layer_of(tiny_model, names, sizes, **options):
    towers = [pretrained_transformer(folder_checkpoint(tiny_model(name))) for name in names]
    layer = LayerStatistics(towers, names, sizes, **options)
    pictures = np.random.default_rng(0).integers(256, size=(3, *layer.framing.shape, 3), dtype=np.uint8)
    return layer, pictures


def error(found, expected):
    return np.linalg.norm(found - expected) / np.linalg.norm(expected)


def test_float32_gives_the_layers_rows_and_places_for_every_family(tiny_model):
    names = ["siglip", "vit", "dinov2-swiglu"]
    layer, pictures = layer_of(tiny_model, names, [32, 32, 48], grid=(2, 3), patches=True)
    network = RuntimeNetwork.from_bytes(converted(layer, "float32").to_bytes())
    np.testing.assert_allclose(network.rows(pictures), layer(pictures), atol=1e-5)
    found = network.places(pictures[0])
    np.testing.assert_allclose(found.pop(ROWS), network.rows(pictures[:1]), atol=1e-6)
    statistics = layer.statistics(pictures[:1], places=True)
    expected = {block.name: block.places for block in statistics if block.places is not None}
    assert found.keys() == expected.keys() and found
    for name, places in expected.items():
        np.testing.assert_allclose(found[name], places, atol=1e-5)


def test_int8_survives_outsized_channels_and_no_picture_depends_on_its_batch(tiny_model):
    layer, pictures = layer_of(tiny_model, ["dinov2", "vit"], [32, 32])
    for block in layer.towers[0].blocks:  # the same network, with one channel 300 times the others' size
        outsized = np.float32([300] + [1] * (block.width - 1))
        for weight in block.norm2.weights:
            weight.assign(weight * outsized)
        block.expand.kernel.assign(block.expand.kernel / outsized[:, None])
    exact = layer(pictures).numpy()
    network = converted(layer, "int8")
    np.testing.assert_allclose(layer(pictures), exact, atol=1e-5)  # balancing changed nothing
    rows = network.rows(pictures)
    assert 1e-4 < error(rows, exact) < 0.03
    np.testing.assert_array_equal(network.rows(pictures[1:2]), rows[1:2])
    np.testing.assert_array_equal(network.rows(pictures[::-1]), rows[::-1])

    restore_weights(layer, network)
    assert 1e-4 < error(layer(pictures).numpy(), rows) < error(exact, rows)


@pytest.mark.parametrize("inputs", [1, 7, 64])
def test_rounded_kernels_cannot_saturate_sixteen_bits_and_keep_more_than_seven(inputs):
    kernel = np.random.default_rng(inputs).standard_t(4, (inputs, 500)).astype(np.float32)
    kernel[:, 0], kernel[:, 1] = 0, 1
    numbers, scales = rounded_kernel(kernel)
    pairs = np.add.reduceat(numbers.astype(int), np.arange(0, inputs, 2))
    assert 255 * np.abs(pairs).max() < 2**15
    seven_bits = np.abs(kernel).max(axis=0).clip(1e-9) / 63
    assert (
        error(numbers * scales, kernel)
        < 0.7 * error(np.rint(kernel / seven_bits) * seven_bits, kernel) + 1e-6
    )
