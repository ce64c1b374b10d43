"""A model as one graph from a resized picture to its answer. Other runtimes' files are made from it."""

from collections.abc import Callable
from typing import Any

import keras
import numpy as np
import tensorflow as tf
from tensorflow.python.framework.convert_to_constants import convert_variables_to_constants_v2

from fewshot_tf.exporting.tracing import traced
from fewshot_tf.methods.model import FewShotModel
from pipelines.framing import Framing, WholeFraming

INPUT = "pixels"
Outputs = dict[str, tf.Tensor]


class PixelGraph:
    """uint8 `[1, rows, columns, 3]` to the outputs that `finish` makes of the picture's features."""

    def __init__(self, model: FewShotModel, finish: Callable[[tf.Tensor], Outputs]) -> None:
        self.shape = (1, *input_shape(model.framing), 3)
        self.output_names: list[str] = []
        self._model = model
        self._finish = finish
        self._pixels = tf.TensorSpec(self.shape, tf.uint8, INPUT)

    def answers(self, pictures: np.ndarray) -> dict[str, np.ndarray]:
        """The model's own outputs, for pictures in one batch, since oneDNN convolves a lone one slowly."""
        return {name: output.numpy() for name, output in self._answer(tf.constant(pictures)).items()}

    def traced(self) -> Any:
        """A concrete function, which gives the outputs by name."""
        return traced(self._answer, [self._pixels])

    def frozen(self) -> tuple[tf.compat.v1.GraphDef, dict[str, keras.Variable]]:
        """The graph, with a node of each output's name; and the weight matrices by their nodes' names.

        Other weights become constants. The matrices, which are most of a transformer, are further inputs,
        since a converter copies the whole graph many times over.
        """
        variables = [variable for variable in self._model.weights if len(variable.shape) == 2]
        matrices = {f"matrix_{number}": variable for number, variable in enumerate(variables)}

        def answer(pixels: tf.Tensor, *values: tf.Tensor) -> list[tf.Tensor]:
            with keras.StatelessScope(list(zip(variables, values, strict=True))):
                return list(self._answer(pixels).values())

        inputs = [tf.TensorSpec(matrix.shape, matrix.dtype, name) for name, matrix in matrices.items()]
        function = convert_variables_to_constants_v2(traced(answer, [self._pixels, *inputs]))
        graph = function.graph.as_graph_def()
        for name, output in zip(self.output_names, function.outputs, strict=True):
            node = graph.node.add(name=name, op="Identity", input=[output.name])
            node.attr["T"].type = output.dtype.as_datatype_enum
        used = {name for node in graph.node for name in node.input}
        return graph, {name: matrix for name, matrix in matrices.items() if name in used}

    def _answer(self, pixels: tf.Tensor) -> Outputs:
        framed = _framed(tf.cast(pixels, tf.float32), self._model.framing)
        outputs = self._finish(self._model.embed(framed))
        self.output_names = list(outputs)
        return outputs


def input_shape(framing: Framing) -> tuple[int, int]:
    """The rows and columns at which the framing's crop is a whole number of pixels from each edge."""
    margins = 2 * round(framing.size * (1 / framing.crop - 1) / 2)
    return framing.shape[0] + margins, framing.shape[1] + margins


def client_framing(framing: Framing) -> dict[str, object]:
    """How a client makes the input as `predict` would: from the "whole" picture, or its "central square"."""
    part = "whole" if isinstance(framing, WholeFraming) else "central square"
    return {
        "resize": part,
        "filter": "bicubic",
        "crop_inside": framing.crop,
        "colour_profiles": not framing.tones.plain,
        "value_range": framing.tones.value_range,
    }


def _framed(pixels: tf.Tensor, framing: Framing) -> tf.Tensor:
    margin = (pixels.shape[1] - framing.shape[0]) // 2
    return pixels[:, margin:-margin, margin:-margin] if margin else pixels
