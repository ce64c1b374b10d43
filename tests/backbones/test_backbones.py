import dataclasses

import keras
import numpy as np
import pytest
import tensorflow as tf
from safetensors.numpy import load_file, save_file

from fewshot_tf import Config, FewShotModel, UserError, make_config
from fewshot_tf.backbones import make_backbone
from fewshot_tf.backbones.backbone import IMAGENET_DEVIATION, IMAGENET_MEAN
from fewshot_tf.backbones.resnet12 import drop_block
from fewshot_tf.backbones.torch_weights import TorchWeights
from fewshot_tf.config.migrations import config_from_json
from fewshot_tf.methods.model_file import save_model
from fewshot_tf.training.starting_weights import new_model

PICTURES = np.random.default_rng(0).integers(256, size=(6, 32, 32, 3)).astype("float32")
NORMALISED = np.float32((PICTURES / 255 - IMAGENET_MEAN) / IMAGENET_DEVIATION)


class Plain:
    """A fast backbone written out in stock Keras layers, with the same weights and a bias on top."""

    def __init__(self, fast):
        self.pairs = []
        maps = inputs = keras.Input(PICTURES.shape[1:])
        for block in fast.blocks:
            if hasattr(block, "shortcut"):
                shortcut = self.conv_norm(block.shortcut, maps)
                for layer in block.convolutions[:2]:
                    maps = keras.layers.LeakyReLU(0.1)(self.conv_norm(layer, maps))
                maps = keras.layers.LeakyReLU(0.1)(self.conv_norm(block.convolutions[2], maps) + shortcut)
            else:
                maps = keras.layers.ReLU()(self.conv_norm(block, maps))
            maps = keras.layers.MaxPool2D()(maps)
        self.model = keras.Model(inputs, maps)

    def conv_norm(self, fast, maps):
        convolution = keras.layers.Conv2D(fast.filters, fast.kernel_size, padding="same")
        norm = keras.layers.BatchNormalization(momentum=0.9, epsilon=1e-5)
        maps = norm(convolution(maps))
        bias, gamma, beta, mean = np.random.default_rng(len(self.pairs)).normal(size=(4, fast.filters)) / 2
        for weight, value in ((fast.gamma, gamma), (fast.beta, beta), (fast.moving_mean, mean - bias)):
            weight.assign(value)
        convolution.set_weights([fast.kernel.numpy(), bias])
        norm.set_weights([gamma, beta, mean, np.ones(fast.filters)])
        self.pairs += [(fast.kernel, convolution.kernel), (fast.gamma, norm.gamma), (fast.beta, norm.beta)]
        return maps


def built(name):
    keras.utils.set_random_seed(0)
    backbone = make_backbone(name)
    backbone.build(PICTURES.shape)
    return backbone


@pytest.mark.parametrize("name", ["conv4-64", "conv4-512", "resnet12-narrow"])
@pytest.mark.parametrize("training", [False, True])
def test_the_fast_backbone_has_the_plain_ones_outputs_and_gradients(name, training):
    fast = built(name)
    plain = Plain(fast)
    with tf.GradientTape() as tape:
        outputs = [fast(PICTURES, training=training), plain.model(NORMALISED, training=training)]
        loss = tf.reduce_sum(tf.sin(outputs))
    np.testing.assert_allclose(*outputs, atol=2e-4)
    for found, expected in tape.gradient(loss, plain.pairs):
        assert np.linalg.norm(found - expected) < 5e-3 * np.linalg.norm(expected)


def test_moving_statistics_follow_pytorchs_rule():
    fast = built("conv4-64")
    block = fast.blocks[0]
    maps = tf.nn.conv2d(NORMALISED, block.kernel.value, 1, "SAME").numpy().reshape(-1, 64).astype(float)
    fast(PICTURES, training=True)
    np.testing.assert_allclose(block.moving_mean, 0.1 * maps.mean(0), atol=1e-6)
    np.testing.assert_allclose(block.moving_variance, 0.9 + 0.1 * maps.var(0, ddof=1), rtol=1e-5)


@pytest.mark.parametrize(
    ("level", "contrast", "error"), [(128, 100, 0.02), (245, 10, 0.12)], ids=["photos", "blank"]
)
def test_the_first_layer_normalises_smooth_pictures_in_bfloat16(level, contrast, error):
    coarse = np.random.default_rng(0).uniform(-1, 1, (32, 4, 4, 1)) + np.zeros(3)
    pictures = (tf.image.resize(level + contrast * coarse, [64, 64]) - 115) / 58
    block = built("conv4-64").blocks[0]
    block.kernel.assign(block.kernel.numpy() - block.kernel.numpy().mean(axis=(0, 1)) * (np.arange(64) % 2))
    maps = np.asarray(block(tf.cast(pictures, tf.bfloat16), training=True), float)
    np.testing.assert_allclose(maps.std(axis=(0, 1, 2)), 1, atol=error)
    np.testing.assert_allclose(maps.mean(axis=(0, 1, 2)), 0, atol=2 * error)


def test_bfloat16_is_for_training_steps_only():
    fast = built("conv4-64")
    fast.training_dtype = "bfloat16"
    np.testing.assert_array_equal(fast(PICTURES), built("conv4-64")(PICTURES))
    error = np.abs(fast(PICTURES, training=True) - built("conv4-64")(PICTURES, training=True)).mean()
    assert 1e-5 < error < 0.05


@pytest.mark.parametrize(
    ("backbone", "attention", "published"),
    [
        ("conv4-64", "none", 113_088),
        ("conv4-64", "cross", 129_664),
        ("resnet12", "none", 12_424_320),
        ("resnet12", "cross", 14_064_640),
    ],
)
def test_table_5s_parameter_counts(backbone, attention, published):
    model = FewShotModel(Config(method="protonet", backbone=backbone, size=16, attention=attention, views=2))
    cancelled_biases = 4 * 64 if backbone == "conv4-64" else 0
    assert sum(np.prod(weight.shape) for weight in model.trainable_weights) + cancelled_biases == published


def test_drop_block_drops_about_its_rate_and_keeps_the_mean():
    dropped = drop_block(tf.ones([40, 10, 10, 32]), 0.1, tf.constant([0, 1])).numpy()
    assert np.mean(dropped == 0) == pytest.approx(0.1, abs=0.02)
    assert dropped.mean() == pytest.approx(1, abs=1e-3)


@pytest.fixture
def torch_file(tmp_path):
    rng, tensors = np.random.default_rng(0), {}
    for block, inputs in enumerate((3, 64, 64, 64)):
        tensors[f"encoder.{block}.0.weight"] = rng.normal(size=(64, inputs, 3, 3)) / 10
        for name in ("0.bias", "1.weight", "1.bias", "1.running_mean", "1.running_var"):
            tensors[f"encoder.{block}.{name}"] = rng.uniform(0.5, 1.5, 64)
    tensors |= {"encoder.0.1.num_batches_tracked": np.ones(1), "fc.weight": np.ones((9, 64))}
    save_file({name: np.float32(value) for name, value in tensors.items()}, tmp_path / "w.safetensors")
    return tmp_path / "w.safetensors"


def test_pytorch_weights_give_pytorchs_function(torch_file):
    tensors, maps = load_file(torch_file), NORMALISED
    for block in range(4):
        named = {name.removeprefix(f"encoder.{block}."): value for name, value in tensors.items()}
        maps = tf.nn.conv2d(maps, named["0.weight"].transpose(2, 3, 1, 0), 1, "SAME") + named["0.bias"]
        maps = (maps - named["1.running_mean"]) / np.sqrt(named["1.running_var"] + 1e-5)
        maps = tf.nn.max_pool2d(tf.nn.relu(maps * named["1.weight"] + named["1.bias"]), 2, 2, "VALID")
    model = new_model(make_config(init=torch_file, ink=False, size=32))
    np.testing.assert_allclose(model.backbone(PICTURES), maps, rtol=1e-3, atol=1e-3)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda tensors: tensors.pop("encoder.2.1.bias"), r"encoder\.2\.1\.bias"),
        (
            lambda tensors: tensors.update({"encoder.4.0.weight": np.ones(9, "float32")}),
            r"in 1 tensors: encoder\.4\.0\.weight has no place",
        ),
        (
            lambda tensors: tensors.update({"encoder.1.0.weight": np.ones((9, 9), "float32")}),
            r"encoder\.1.*9, 9",
        ),
    ],
)
def test_missing_unused_and_misshapen_tensors_are_named(torch_file, change, message):
    tensors = load_file(torch_file)
    change(tensors)
    changed = torch_file.with_stem("changed")
    save_file(tensors, changed)
    with pytest.raises(UserError, match=message):
        new_model(make_config(init=changed))


def test_feats_resnet_12_keeps_feats_scaling_but_an_earlier_run_keeps_its_own(tmp_path, monkeypatch):
    monkeypatch.setattr(TorchWeights, "fill", lambda *_: None)
    save_file({}, tmp_path / "w.safetensors")
    config = make_config(
        backbone="resnet12", method="protonet", size=16, ink=False, init=tmp_path / "w.safetensors"
    )
    imported = new_model(config)
    save_model(imported, tmp_path / "model.keras")
    pictures = PICTURES[:2, :16, :16]
    normalised = np.float32((pictures - [120.396, 115.594, 104.540]) / [70.682, 68.276, 72.545])
    expected = imported.backbone.maps(tf.constant(normalised), False, None)
    later = new_model(dataclasses.replace(config, init=str(tmp_path)))
    np.testing.assert_allclose(later.backbone(pictures), expected, atol=1e-4 * np.abs(expected).max())
    of_format_1 = {name: getattr(config, name) for name in ("method", "backbone", "size", "init")}
    of_format_1 |= {"attention": "none", "gate": "none", "consistency": "none", "contrastive_weight": 0}
    earlier = config_from_json({"format": 1, "config": of_format_1, "digests": {}})
    assert new_model(earlier).backbone.mean == IMAGENET_MEAN


def test_a_lone_picture_is_never_convolved_alone(monkeypatch):
    embed, pictures = (
        FewShotModel(Config(method="protonet", size=16)).embed,
        np.random.default_rng(0).random((3, 16, 16, 3)),
    )
    together, batches = embed(255 * pictures), []

    def convolve(inputs, *arguments, real=tf.nn.conv2d):
        batches.append(len(inputs))
        return real(inputs, *arguments)

    monkeypatch.setattr(tf.nn, "conv2d", convolve)
    np.testing.assert_allclose(embed(255 * pictures[:1]), together[:1], atol=1e-6)
    assert batches == [2] * 4
