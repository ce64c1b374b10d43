"""LiteRT (once TensorFlow Lite), for phones and small devices."""

import contextlib
import tempfile
from collections.abc import Callable, Iterator
from typing import Any

import flatbuffers
import numpy as np
import tensorflow as tf
from ai_edge_litert.interpreter import Interpreter
from tensorflow.lite.python.lite import TFLiteSavedModelConverterV2
from tensorflow.lite.tools import flatbuffer_utils

from fewshot_tf.exporting.memory import return_free_memory
from fewshot_tf.exporting.pixel_graph import INPUT, PixelGraph

SIGNATURE = "serving_default"


class _Converter(TFLiteSavedModelConverterV2):
    def _optimize_tflite_model(self, model: bytes, *settings: Any, **options: Any) -> bytes:
        """With our settings it would only merge equal constants, at a cost of three copies of the file."""
        return model


def converted(graph: PixelGraph, int8: bool) -> bytes:
    """With built-in ops only. In int8 the weights are stored so, and each product scales its own input."""
    # Through a SavedModel, whose weights the converter reads from the disk. A frozen graph is copied many
    # times over, and `from_saved_model` loads one more copy.
    with tempfile.TemporaryDirectory() as folder:
        function = graph.traced()
        weights = tf.Module()
        weights.variables_used = list(function.variables)
        tf.saved_model.save(weights, folder, {SIGNATURE: function})
        converter = _Converter(folder, {"serve"}, [SIGNATURE])
        converter.target_spec.supported_ops = [tf.lite.OpsSet.TFLITE_BUILTINS]
        converter.optimizations = [tf.lite.Optimize.DEFAULT] if int8 else []
        converter.exclude_conversion_metadata = True
        with _unloaded(weights, folder):
            content = converter.convert()
    return_free_memory()
    return _with_names(content, graph.output_names)


def runner(content: bytes) -> Callable[[np.ndarray], list[np.ndarray]]:
    interpreter = Interpreter(model_content=content)
    interpreter.allocate_tensors()

    def run(pixels: np.ndarray) -> list[np.ndarray]:
        interpreter.set_tensor(interpreter.get_input_details()[0]["index"], pixels)
        interpreter.invoke()
        return [interpreter.get_tensor(output["index"]) for output in interpreter.get_output_details()]

    return run


@contextlib.contextmanager
def _unloaded(weights: tf.Module, saved_model: str) -> Iterator[None]:
    """Empty the variables for the length of the block, and then read them back from their SavedModel."""
    for variable in weights.variables_used:
        tf.raw_ops.AssignVariableOp(resource=variable.handle, value=tf.zeros([0], variable.dtype))
    return_free_memory()
    try:
        yield
    finally:
        return_free_memory()
        status = tf.train.Checkpoint(weights).read(f"{saved_model}/variables/variables")
        status.expect_partial().assert_existing_objects_matched()


def _with_names(content: bytes, output_names: list[str]) -> bytes:
    """The converter names the input and the outputs after TensorFlow's nodes, and mixes up their order."""
    model = flatbuffer_utils.convert_bytearray_to_object(content)
    graph = model.subgraphs[0]
    tensors = {output.name.decode(): output.tensorIndex for output in model.signatureDefs[0].outputs}
    graph.outputs = [tensors[name] for name in output_names]
    for name, index in {INPUT: graph.inputs[0], **tensors}.items():
        graph.tensors[index].name = name
    builder = flatbuffers.Builder(len(content) + 2**20)  # one that has to grow holds three copies
    builder.Finish(model.Pack(builder), file_identifier=b"TFL3")
    return bytes(memoryview(builder.Bytes)[builder.Head() :])
