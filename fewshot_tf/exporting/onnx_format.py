"""ONNX, for browsers and for ONNX Runtime's many languages."""

from collections.abc import Callable
from typing import Any

import numpy as np
import onnx
import onnxruntime
import tensorflow as tf
from onnx import helper, numpy_helper
from tf2onnx import optimizer, tf_loader, tfonnx, utils

from fewshot_tf.exporting.pixel_graph import INPUT, PixelGraph

OPSET, FEWEST_QUANTIZED = 17, 1024
# The axis of an op's weights along which its outputs lie. Each output gets a scale of its own.
OUTPUT_AXES = {"Conv": 0, "Gemm": -1, "MatMul": -1}
# Each pass keeps a copy of the weights, so all of tf2onnx's would take sixty times the model's size.
PASSES = {"transposes": optimizer.TransposeOptimizer}


def converted(graph: PixelGraph, int8: bool) -> bytes:
    """With standard ops only. In int8 the weights are stored so, and the arithmetic stays float."""
    names = {f"{name}:0": name for name in [INPUT, *graph.output_names]}
    inputs, outputs = list(names)[:1], list(names)[1:]
    frozen = graph.frozen()
    with tf.Graph().as_default():
        frozen = tf_loader.tf_optimize(inputs, outputs, frozen)
    with tf.Graph().as_default() as imported:
        tf.import_graph_def(frozen, name="")
    nodes = tfonnx.process_tf_graph(
        imported,
        continue_on_error=True,
        opset=OPSET,
        custom_op_handlers={"Erfc": (_erfc, [])},
        input_names=inputs,
        output_names=outputs,
        tensors_to_rename=names,
    )
    model = optimizer.optimize_graph(nodes, catch_errors=False, optimizers=PASSES).make_model("")
    if foreign := sorted({node.op_type for node in model.graph.node if not onnx.defs.has(node.op_type)}):
        raise ValueError(f"it has no op for {', '.join(foreign)}")
    if int8:
        _store_as_int8(model.graph)
    return model.SerializeToString()


def runner(content: bytes) -> Callable[[np.ndarray], list[np.ndarray]]:
    session = onnxruntime.InferenceSession(content, providers=["CPUExecutionProvider"])
    return lambda pixels: session.run(None, {INPUT: pixels})


def _erfc(graph: Any, node: Any, *_: object) -> None:
    """The exact GELU has it, and tf2onnx does not."""
    one = graph.make_const(utils.make_name("one"), np.ones((), np.float32))
    erf = graph.make_node("Erf", node.input[:1])
    node.type = "Sub"
    graph.replace_inputs(node, [one.output[0], erf.output[0]])


def _store_as_int8(graph: onnx.GraphProto) -> None:
    """ONNX Runtime's own quantiser also rounds the activations, with one scale for a whole tensor."""
    axes = {node.input[1]: OUTPUT_AXES[node.op_type] for node in graph.node if node.op_type in OUTPUT_AXES}
    for tensor in list(graph.initializer):
        if tensor.name not in axes or (weights := numpy_helper.to_array(tensor)).size < FEWEST_QUANTIZED:
            continue
        others = tuple(np.delete(range(weights.ndim), axes[tensor.name]))
        scales = np.abs(weights).max(axis=others, keepdims=True).clip(1e-30) / np.float32(127)
        name, stored, widened, scale = (tensor.name + end for end in ("", "/int8", "/float", "/scale"))
        tensor.CopyFrom(numpy_helper.from_array(np.rint(weights / scales).astype(np.int8), stored))
        graph.initializer.append(numpy_helper.from_array(scales, scale))
        # Not DequantizeLinear, which a runtime repeats for every picture; these are folded at loading.
        graph.node.insert(0, helper.make_node("Mul", [widened, scale], [name]))
        graph.node.insert(0, helper.make_node("Cast", [stored], [widened], to=onnx.TensorProto.FLOAT))
