"""ONNX, for browsers and for ONNX Runtime's many languages."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np
import onnx
import onnxruntime
import tensorflow as tf
from onnx import helper, numpy_helper
from tf2onnx import optimizer, tf_loader, tfonnx, utils

from fewshot_tf.exporting.pixel_graph import INPUT, PixelGraph

OPSET = 17
# Smaller weights stay float. They add little to the size, and a first convolution's rounding costs most.
FEWEST_QUANTIZED = 10_000
# Each pass keeps a copy of the graph's constants, so all of tf2onnx's would take sixty times their size.
PASSES = {"transposes": optimizer.TransposeOptimizer, "identities": optimizer.IdentityOptimizer}


def converted(graph: PixelGraph, int8: bool) -> bytes:
    """With standard ops only. In int8 the backbone's weights are stored so. The arithmetic stays float."""
    frozen, matrices = graph.frozen()
    model = _translated(frozen, [INPUT, *matrices], graph.output_names)
    foreign = sorted({node.op_type for node in model.graph.node if not onnx.defs.has(node.op_type)})
    if foreign:
        raise ValueError(f"it has no op for {', '.join(foreign)}")

    for graph_input in list(model.graph.input):
        if graph_input.name in matrices:
            model.graph.input.remove(graph_input)
    kernels = {node.input[1] for node in model.graph.node if node.op_type == "Conv"}
    weights = {tensor.name: numpy_helper.to_array(tensor) for tensor in model.graph.initializer} | matrices
    model.graph.ClearField("initializer")
    for name, values in weights.items():
        values = np.asarray(values)
        is_rounded = int8 and values.size >= FEWEST_QUANTIZED  # a classifier's head is of neither kind below
        if is_rounded and name in kernels:
            _add_as_int8(model.graph, name, values.shape, *_rounded_kernel(values))
        elif is_rounded and name in matrices:
            _add_as_int8(model.graph, name, values.shape, *_rounded_matrix(values))
        else:
            model.graph.initializer.append(numpy_helper.from_array(values, name))
    return model.SerializeToString()


def runner(content: bytes) -> Callable[[np.ndarray], list[np.ndarray]]:
    session = onnxruntime.InferenceSession(content, providers=["CPUExecutionProvider"])
    return lambda pixels: session.run(None, {INPUT: pixels})


def _translated(frozen: tf.compat.v1.GraphDef, inputs: list[str], outputs: list[str]) -> onnx.ModelProto:
    input_tensors = [f"{name}:0" for name in inputs]
    output_tensors = [f"{name}:0" for name in outputs]
    with tf.Graph().as_default():
        frozen = tf_loader.tf_optimize(input_tensors, output_tensors, frozen)
    with tf.Graph().as_default() as imported:
        tf.import_graph_def(frozen, name="")
    nodes = tfonnx.process_tf_graph(
        imported,
        continue_on_error=True,
        opset=OPSET,
        custom_op_handlers={"Erfc": (_erfc, [])},
        input_names=input_tensors,
        output_names=output_tensors,
        tensors_to_rename={f"{name}:0": name for name in [*inputs, *outputs]},
    )
    return optimizer.optimize_graph(nodes, catch_errors=False, optimizers=PASSES).make_model("")


def _erfc(graph: Any, node: Any, *_: object) -> None:
    """The exact GELU has it, and tf2onnx does not."""
    unity = graph.make_const(utils.make_name("unity"), np.ones((), np.float32))
    erf = graph.make_node("Erf", node.input[:1])
    node.type = "Sub"
    graph.replace_inputs(node, [unity.output[0], erf.output[0]])


def _rounded_matrix(matrix: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Whole numbers and their scales, one for each output. An int8 classifier's matrices lose nothing."""
    scales = _scales(matrix, axis=0)
    return np.rint(matrix / scales), scales


def _rounded_kernel(kernel: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Whole numbers and their scales, one for every few inputs of each output.

    Neighbouring pixels are alike, so the errors within a filter add up. Each filter therefore keeps its sum,
    by rounding up the values with the largest remainders. Plain rounding, with a scale for each output, moves
    ResNet-18's probabilities about eight times as far.
    """
    _, inputs, *window = kernel.shape
    filter_size = math.prod(window)
    filters_a_scale = math.gcd(inputs, 32 if filter_size == 1 else 4)
    filters = kernel.reshape(-1, filters_a_scale, filter_size)
    scales = _scales(filters, axis=(1, 2))
    floors, remainders = np.divmod((filters / scales).clip(-127, 127), 1)
    ranks = np.argsort(np.argsort(-remainders, axis=2), axis=2)
    return floors + (ranks < np.rint(remainders.sum(axis=2, keepdims=True))), scales


def _scales(weights: np.ndarray, axis: int | tuple[int, ...]) -> np.ndarray:
    return np.abs(weights).max(axis=axis, keepdims=True).clip(1e-30) / np.float32(127)


def _add_as_int8(
    graph: onnx.GraphProto, name: str, shape: tuple[int, ...], numbers: np.ndarray, scales: np.ndarray
) -> None:
    """ONNX Runtime's own quantiser would also round the activations, with one scale for a whole tensor."""
    graph.initializer.append(numpy_helper.from_array(numbers.astype(np.int8), f"{name}/int8"))
    graph.initializer.append(numpy_helper.from_array(scales, f"{name}/scales"))
    # Not DequantizeLinear, which a runtime repeats for every picture. These steps are folded at loading,
    # where each takes a copy of the weights, so only those that need it are reshaped.
    scaled = name
    if numbers.shape != shape:
        scaled = f"{name}/scaled"
        graph.initializer.append(numpy_helper.from_array(np.array(shape, np.int64), f"{name}/shape"))
        graph.node.insert(0, helper.make_node("Reshape", [scaled, f"{name}/shape"], [name]))
    graph.node.insert(0, helper.make_node("Mul", [f"{name}/float", f"{name}/scales"], [scaled]))
    graph.node.insert(
        0, helper.make_node("Cast", [f"{name}/int8"], [f"{name}/float"], to=onnx.TensorProto.FLOAT)
    )
