import logging
import shutil
import subprocess
import sys
from pathlib import Path

import keras
import numpy as np
import pytest
import tensorflow as tf

import fewshot_tf as fs
from fewshot_tf.backbones import make_backbone
from fewshot_tf.kernels import library, operations
from fewshot_tf.kernels.library import own_kernels

pytestmark = pytest.mark.skipif(not shutil.which("c++"), reason="needs a C++ compiler")


def normal(*shape):
    return tf.constant(np.random.default_rng(shape).normal(size=shape), tf.float32)


def with_gradients(function, arguments, dtype):
    arguments = [tf.cast(argument, dtype) for argument in arguments]
    with tf.GradientTape() as tape:
        tape.watch(arguments)
        outputs = tf.nest.flatten(function(*arguments))
    return outputs + tape.gradient(
        outputs, arguments, [tf.cast(normal(*output.shape), dtype) for output in outputs]
    )


def assert_as_in_float64(ours, plain, *arguments):
    pairs = zip(
        with_gradients(ours, arguments, "float32"), with_gradients(plain, arguments, "float64"), strict=True
    )
    for found, expected in pairs:
        assert found.shape == expected.shape
        np.testing.assert_allclose(found, expected, atol=3e-5 * np.abs(expected).max(initial=0))


def convolved(maps, kernel):
    return tf.nn.conv2d(maps, kernel, 1, "SAME")


def pooled_and_moments(maps):
    count, rows, columns, channels = maps.shape
    even = maps[:, : rows // 2 * 2, : columns // 2 * 2]
    windows = tf.reshape(even, [count, rows // 2, 2, columns // 2, 2, channels])
    return tf.reduce_max(windows, [2, 4]), *tf.nn.moments(maps, [0, 1, 2])


@pytest.fixture(params=[1, 3], ids=["one thread", "three threads"])
def threads(request, monkeypatch):
    monkeypatch.setattr(operations, "_threads", lambda: request.param)


# Both tile sizes, with whole tiles and ragged ones, and groups of tiles that straddle pictures.
SHAPES = [(1, 1, 1, 32, 32), (2, 3, 2, 32, 64), (7, 13, 9, 96, 32), (5, 18, 24, 32, 32), (4, 35, 29, 32, 64)]


@pytest.mark.parametrize(("count", "rows", "columns", "depth", "filters"), SHAPES)
def test_a_convolution_and_its_gradients(threads, count, rows, columns, depth, filters):
    arguments = normal(count, rows, columns, depth), normal(3, 3, depth, filters)
    assert_as_in_float64(operations.convolve, convolved, *arguments)


@pytest.mark.parametrize(("count", "rows", "columns", "depth", "filters"), SHAPES[1:])
def test_a_block_and_its_gradients(threads, count, rows, columns, depth, filters):
    def plain(maps, scale, offset, kernel):
        return pooled_and_moments(convolved(tf.nn.relu(maps * scale + offset), kernel))

    arguments = (
        normal(count, rows, columns, depth),
        *tf.unstack(normal(2, depth)),
        normal(3, 3, depth, filters),
    )
    assert_as_in_float64(operations.block, plain, *arguments)


@pytest.mark.parametrize("shape", [(1, 2, 2), (4, 14, 22)])
def test_the_first_block_and_its_gradient(threads, shape):
    pictures = normal(*shape, 3) + 2
    assert_as_in_float64(
        lambda kernel: (
            operations.first_block(pictures, kernel),
            operations.first_statistics(pictures, kernel),
        ),
        lambda kernel: pooled_and_moments(convolved(tf.cast(pictures, "float64"), kernel)),
        normal(3, 3, 3, 96),
    )


@pytest.mark.parametrize("lanes", [4, 16], ids=["NEON", "AVX-512"])
def test_other_processors_vectors_give_the_same(lanes, monkeypatch):
    monkeypatch.setenv("CXX", f"c++ -DLANES={lanes}")
    command = [
        sys.executable,
        "-m",
        "pytest",
        __file__,
        "-p",
        "no:cacheprovider",
        "-k",
        "its_gradient and three",
    ]
    assert " 11 passed" in subprocess.run(command, capture_output=True, text=True).stdout


@pytest.mark.parametrize(("name", "size"), [("conv4-64", 28), ("conv4-64", 21), ("resnet12-narrow", 16)])
@pytest.mark.parametrize("training", [False, True])
def test_a_backbone_is_the_same_with_them(name, size, training):
    def computed(allowed):
        keras.utils.set_random_seed(0)
        backbone = make_backbone(name)
        backbone.build((None, size, size, 3))
        for number, weight in enumerate(
            w for w in backbone.weights if w.name in ("gamma", "beta", "moving_mean")
        ):
            weight.assign(np.random.default_rng(number).normal(size=weight.shape))  # some scales are negative
        with tf.GradientTape() as tape, own_kernels(allowed):
            maps = backbone(128 + 50 * normal(6, size, size, 3), training=training)
            loss = tf.sin(maps)
        return [maps, *tape.gradient(loss, backbone.trainable_weights), *backbone.non_trainable_weights]

    ours, plain = computed(True), computed(False)
    assert not np.array_equal(ours[0], plain[0])
    for found, expected in zip(ours, plain, strict=True):
        assert np.linalg.norm(np.subtract(found, expected)) <= 5e-3 * np.linalg.norm(np.asarray(expected))


def test_no_pictures_and_broken_pictures_pass_through():
    backbone = make_backbone("conv4-64")
    with own_kernels():
        assert backbone(tf.zeros([0, 16, 16, 3])).shape == (0, 1, 1, 64)
        assert np.isnan(backbone(np.full([2, 16, 16, 3], np.nan), training=True)).all()


class OwnConv4(fs.backbones.Conv4):
    pass


@pytest.mark.parametrize(
    ("backbone", "xla", "switch", "used"),
    [
        (fs.backbones.Conv4, False, "", True),
        (fs.backbones.Conv4, True, "", False),
        (fs.backbones.Conv4, False, "0", False),
        (OwnConv4, False, "", False),
    ],
    ids=["ours", "xla", "switched off", "a user's backbone"],
)
def test_only_training_steps_that_can_take_them_do(backbone, xla, switch, used, monkeypatch):
    monkeypatch.setenv("FEWSHOT_TF_KERNELS", switch)
    model = fs.FewShotModel(backbone=backbone(), size=16)
    model.compile()
    pictures = np.zeros((2, 16, 16, 3), "float32")
    episode = tf.nest.map_structure(tf.constant, fs.Episode.from_arrays(pictures, ["a", "b"], pictures))

    def has_kernels(function, *arguments, **options):
        graph = tf.function(function, autograph=False, **options).get_concrete_function(*arguments).graph
        return any(operation.type.startswith("Fewshot") for operation in graph.get_operations())

    assert has_kernels(model.train_step, (episode, tf.constant([[[0, 1]]])), jit_compile=xla) == used
    assert not has_kernels(lambda own: model(own).logits, episode)  # what an export traces


@pytest.mark.parametrize("compiler", ["no-such-compiler", "c++ --no-such-flag"])
def test_without_a_compiler_there_is_a_note_and_no_error(compiler, monkeypatch, caplog):
    monkeypatch.setenv("CXX", compiler)
    with caplog.at_level(logging.INFO, library.log.name):
        assert library.library.__wrapped__() is None
    assert "C++ compiler" in caplog.text and "no-such" in caplog.text


@pytest.mark.parametrize("damaged", [b"", b"a lib", b"a librarY"])
def test_a_damaged_library_in_the_cache_is_compiled_again_and_never_loaded(damaged, monkeypatch, tmp_path):
    compilations = []

    def compiler(*arguments):
        if "-o" in arguments:
            compilations.append(Path(arguments[-1]).write_bytes(b"a library"))
        return ""

    monkeypatch.setenv("FEWSHOT_TF_CACHE", str(tmp_path))
    monkeypatch.setattr(library, "_run_compiler", compiler)
    monkeypatch.setattr(tf, "load_op_library", lambda file: Path(file).read_bytes())
    load = library.library.__wrapped__
    assert load() == load() == b"a library" and len(compilations) == 1
    (file,) = tmp_path.rglob("*.so")
    file.write_bytes(damaged)
    assert load() == load() == b"a library" and len(compilations) == 2
