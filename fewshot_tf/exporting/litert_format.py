"""LiteRT (once TensorFlow Lite), for phones and small devices."""

from collections.abc import Callable

import numpy as np
import tensorflow as tf
from ai_edge_litert.interpreter import Interpreter

from fewshot_tf.exporting.pixel_graph import INPUT, PixelGraph


def converted(graph: PixelGraph, int8: bool) -> bytes:
    """With built-in ops only. In int8 the weights are stored so, and each product scales its own input."""
    frozen = graph.frozen()
    imported = tf.compat.v1.wrap_function(lambda: tf.import_graph_def(frozen, name=""), [])
    function = imported.prune([f"{INPUT}:0"], [f"{name}:0" for name in graph.output_names])
    converter = tf.lite.TFLiteConverter.from_concrete_functions([function])
    converter.target_spec.supported_ops = [tf.lite.OpsSet.TFLITE_BUILTINS]
    converter.optimizations = [tf.lite.Optimize.DEFAULT] if int8 else []
    return converter.convert()


def runner(content: bytes) -> Callable[[np.ndarray], list[np.ndarray]]:
    interpreter = Interpreter(model_content=content)
    interpreter.allocate_tensors()

    def run(pixels: np.ndarray) -> list[np.ndarray]:
        interpreter.set_tensor(interpreter.get_input_details()[0]["index"], pixels)
        interpreter.invoke()
        return [interpreter.get_tensor(output["index"]) for output in interpreter.get_output_details()]

    return run
