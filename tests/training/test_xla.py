import dataclasses

import keras
import pytest
import tensorflow as tf

import fewshot_tf as fs
from fewshot_tf.training.compiling import compile_for_meta_training
from fewshot_tf.training.devices import choose_devices


@pytest.fixture
def model():
    return fs.FewShotModel(backbone=keras.layers.Dense(4), size=4)


@pytest.mark.parametrize(("protocol", "compiled"), [("balanced", True), ("meta-dataset", False)])
def test_episodes_of_varying_size_are_not_compiled(model, protocol, compiled):
    as_on_one_gpu = dataclasses.replace(choose_devices(xla="on"), precision="float32")
    compile_for_meta_training(model, fs.make_config(method="protonet", protocol=protocol), as_on_one_gpu)
    assert model.jit_compile == compiled


def test_xla_multiplies_in_full_float32(model):
    def product_as_xla_sees_it():
        product = tf.function(lambda matrix: matrix @ matrix, jit_compile=True)
        return product.experimental_get_compiler_ir(tf.ones([2, 2]))("hlo")

    tf.config.experimental.enable_tensor_float_32_execution(True)
    assert "highest" not in product_as_xla_sees_it()
    model.compile(jit_compile=True)
    assert "operand_precision={highest,highest}" in product_as_xla_sees_it()
