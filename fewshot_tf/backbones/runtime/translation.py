"""A traced TensorFlow graph as an ONNX graph, for the few operations that our transformers use.

tf2onnx is not used here: it needs the weights frozen into the graph, several copies at once, and writes
neither int8 products nor the runtime's fused attention.
"""

from collections.abc import Mapping
from typing import Any

import keras
import numpy as np
import onnx
import tensorflow as tf
from onnx import TensorProto, helper, numpy_helper

from fewshot_tf.backbones.pretrained.fusing import FusableStep
from fewshot_tf.backbones.runtime.network import INPUT

OPSET, IR_VERSION = 20, 9
RUNTIME_DOMAIN, RUNTIME_OPERATIONS = "com.microsoft", ("MatMulIntegerToFloat", "MultiHeadAttention")
SAME_MEANING = {"AddV2": "Add", "Sub": "Sub", "Mul": "Mul", "Sigmoid": "Sigmoid", "Softmax": "Softmax"}
REDUCTIONS = {"Mean": "ReduceMean", "Sum": "ReduceSum", "Max": "ReduceMax"}
# Which of uint8's values stands for zero. GELU's values need little room below it.
USUAL_ZERO, GELU_ZERO = 128, 16
LEAST_GELU = -0.171


def scale_name(kernel_name: str) -> str:
    """Where an int8 kernel's scales are, among the weights."""
    return f"{kernel_name}/scales"


class Translation:
    """Translates whatever its outputs need, from the last operation back to the pictures.

    Args:
        function: traced for one picture, so that every shape is known.
        steps: its fusable steps.
        variables: the layer's, by their names among the `weights`.
        weights: the arrays that the graph refers to, and does not hold. A kernel in int8 is multiplied so.
    """

    def __init__(
        self,
        function: Any,
        steps: Mapping[str, FusableStep],
        variables: Mapping[str, keras.Variable],
        weights: Mapping[str, np.ndarray],
    ) -> None:
        self.function = function
        self.steps = steps
        self.weights = weights
        self.nodes: list[onnx.NodeProto] = []
        self.constants: list[TensorProto] = []
        self.weight_names = {id(variable): name for name, variable in variables.items()}
        by_handle = {id(variable.value.handle): name for name, variable in variables.items()}
        self.translated = {inside.name: by_handle[id(handle)] for handle, inside in function.graph.captures}
        """By a tensor's name: its name in ONNX, or a constant's value."""
        self.translated[function.inputs[0].name] = INPUT
        self.rounded: dict[str, list[str]] = {}

    def model(self, outputs: list[str]) -> onnx.ModelProto:
        """The graph for these keys of the dictionary that the function returns."""
        tensors = {name: self.function.structured_outputs[name] for name in outputs}
        for tensor in self._needed(list(tensors.values())):
            self.translated[tensor.name] = self._translate(tensor)
        for name, tensor in tensors.items():
            self.nodes.append(helper.make_node("Identity", [self.translated[tensor.name]], [name]))
        graph = helper.make_graph(
            self.nodes,
            "network",
            inputs=[helper.make_tensor_value_info(INPUT, TensorProto.UINT8, self.function.inputs[0].shape)],
            outputs=[helper.make_tensor_value_info(name, TensorProto.FLOAT, None) for name in outputs],
            initializer=self.constants + [_reference(name, array) for name, array in self.weights.items()],
        )
        opsets = [helper.make_opsetid("", OPSET), helper.make_opsetid(RUNTIME_DOMAIN, 1)]
        return helper.make_model(graph, opset_imports=opsets, ir_version=IR_VERSION)

    def _needed(self, outputs: list[tf.Tensor]) -> list[tf.Tensor]:
        """The tensors that lead to these, in the order of tracing, without the insides of fusable steps."""
        tensors = [
            tensor for operation in self.function.graph.get_operations() for tensor in operation.outputs
        ]
        needed = {tensor.name for tensor in outputs}
        for tensor in reversed(tensors):
            if tensor.name in needed:
                step = self.steps.get(tensor.name)
                sources = step.arguments if step else tensor.op.inputs
                needed.update(source.name for source in sources if isinstance(source, tf.Tensor))
        return [tensor for tensor in tensors if tensor.name in needed and tensor.name not in self.translated]

    def _translate(self, tensor: tf.Tensor) -> Any:
        step = self.steps.get(tensor.name)
        if step:  # each kind has a method of its name
            return getattr(self, f"_{step.name}")(*step.arguments)
        operation, inputs = tensor.op, list(tensor.op.inputs)
        match operation.type:
            case "Const":
                return tf.get_static_value(tensor)
            case "Identity" | "ReadVariableOp":
                return self.translated[inputs[0].name]
            case kind if kind in SAME_MEANING:
                return self._node(SAME_MEANING[kind], *inputs)
            case kind if kind in REDUCTIONS:
                keepdims = int(operation.get_attr("keep_dims"))
                return self._node(REDUCTIONS[kind], inputs[0], _integers(inputs[1]), keepdims=keepdims)
            case "Cast":
                return self._node("Cast", inputs[0], to=TensorProto.FLOAT)
            case "RealDiv":
                return self._node("Div", *inputs)
            case "Square":
                return self._node("Mul", inputs[0], inputs[0])
            case "Rsqrt":
                return self._node("Reciprocal", self._node("Sqrt", inputs[0]))
            case "MatMul" | "BatchMatMulV2" if not _transposes(operation):
                return self._node("MatMul", *inputs)
            case "Reshape":
                return self._node("Reshape", inputs[0], _integers(tensor.shape.as_list()))
            case "Transpose":
                return self._node("Transpose", inputs[0], perm=_integers(inputs[1]).tolist())
            case "Tile":
                return self._node("Tile", inputs[0], _integers(inputs[1]))
            case "Pad":
                return self._node("Pad", inputs[0], _integers(tf.get_static_value(inputs[1]).T))
            case "ConcatV2":
                return self._node("Concat", *inputs[:-1], axis=_integers(inputs[-1]).item())
            case "Split":
                axis = _integers(inputs[0])
                length = tensor.shape[axis.item()]
                start = _integers(tensor.value_index * length)
                return self._node("Slice", inputs[1], start, start + length, axis)
            case "StridedSlice" if not _has_other_masks(operation):
                return self._sliced(tensor)
        raise NotImplementedError(f"There is no translation of {operation.type} ({operation.name}).")

    def _sliced(self, tensor: tf.Tensor) -> str:
        """The reshape drops the axes on which a single place was taken."""
        source, *bounds = tensor.op.inputs
        starts, ends, strides = map(_integers, bounds)
        axes = np.arange(len(starts))
        is_open_ended = (tensor.op.get_attr("end_mask") & 2**axes) > 0
        ends[is_open_ended] = np.iinfo(np.int64).max
        sliced = self._node("Slice", source, starts, ends, axes, strides)
        return self._node("Reshape", sliced, _integers(tensor.shape.as_list()))

    def _normalised(self, layer: keras.layers.LayerNormalization, rows: tf.Tensor) -> str:
        return self._node("LayerNormalization", rows, layer.gamma, layer.beta, epsilon=layer.epsilon)

    def _gelu(self, rows: tf.Tensor, approximate: bool) -> str:
        return self._node("Gelu", rows, approximate="tanh" if approximate else "none")

    def _attended(self, query: tf.Tensor, key: tf.Tensor, value: tf.Tensor, heads: int) -> str:
        return self._node("MultiHeadAttention", query, key, value, num_heads=heads)

    def _projected(self, layer: keras.layers.Dense, rows: tf.Tensor) -> str:
        kernel = self.weight_names[id(layer.kernel)]
        bias = [layer.bias] if layer.use_bias else []
        if self.weights[kernel].dtype != np.int8:
            return self._node("Gemm", rows, kernel, *bias)
        made_by = self.steps[rows.name].name if rows.name in self.steps else None
        if made_by == "normalised":
            # Normalised tokens are all of a size, so one scale serves them, and that is quicker.
            numbers, scale, shared_zero = self._rounded_together(rows)
            return self._node(
                "MatMulIntegerToFloat", numbers, kernel, scale, scale_name(kernel), shared_zero, "", *bias
            )
        numbers, scales, zero = self._rounded_by_token(rows, is_gelu=made_by == "gelu")
        product = self._node("MatMulIntegerToFloat", numbers, kernel, scales, scale_name(kernel), zero)
        return self._node("Add", product, *bias) if bias else product

    def _rounded_together(self, rows: tf.Tensor) -> list[str]:
        """The rows in uint8, their scale, and the value that stands for zero."""
        if rows.name not in self.rounded:
            self.rounded[rows.name] = [f"{rows.name}/{part}" for part in ("numbers", "scale", "zero")]
            node = helper.make_node("DynamicQuantizeLinear", [self._name(rows)], self.rounded[rows.name])
            self.nodes.append(node)
        return self.rounded[rows.name]

    def _rounded_by_token(self, rows: tf.Tensor, is_gelu: bool) -> tuple[str, str, np.uint8]:
        """Likewise, with a scale for each token, since a few tokens are a thousand times the others' size."""
        along_row = _integers(1)
        zero = GELU_ZERO if is_gelu else USUAL_ZERO
        # Nearly every token reaches GELU's least value, so looking for it would waste a pass.
        least = np.float32(LEAST_GELU) if is_gelu else self._node("ReduceMin", rows, along_row)
        above = self._node("Mul", self._node("ReduceMax", rows, along_row), np.float32(1 / (255 - zero)))
        below = self._node("Mul", least, np.float32(-1 / zero))
        scales = self._node("Max", above, below, np.float32(1e-12))
        zeros = np.full(rows.shape[0], zero, np.uint8)
        numbers = self._node("QuantizeLinear", rows, self._node("Squeeze", scales, along_row), zeros, axis=0)
        return numbers, scales, np.uint8(zero)

    def _node(self, kind: str, *inputs: Any, **attributes: Any) -> str:
        """Add an operation, and return its output's name."""
        names = [self._name(source) for source in inputs]
        output = f"{kind}_{len(self.nodes)}"
        domain = RUNTIME_DOMAIN if kind in RUNTIME_OPERATIONS else ""
        self.nodes.append(helper.make_node(kind, names, [output], domain=domain, **attributes))
        return output

    def _name(self, source: Any) -> str:
        """Of a translated tensor, a weight, or an array, which becomes a constant."""
        if isinstance(source, keras.Variable):
            return self.weight_names[id(source)]
        if isinstance(source, tf.Tensor):
            source = self.translated[source.name]
        if isinstance(source, str):
            return source
        self.constants.append(numpy_helper.from_array(np.asarray(source), f"constant_{len(self.constants)}"))
        return self.constants[-1].name


def _integers(values: Any) -> np.ndarray:
    """A constant tensor, a list or a number, as the flat int64 array that ONNX wants."""
    known = tf.get_static_value(values) if isinstance(values, tf.Tensor) else values
    return np.array(known, np.int64).ravel()


def _transposes(product: tf.Operation) -> bool:
    flags = ("transpose_a", "transpose_b") if product.type == "MatMul" else ("adj_x", "adj_y")
    return any(map(product.get_attr, flags))


def _has_other_masks(strided_slice: tf.Operation) -> bool:
    """Whether it was written with `...` or `None`."""
    return any(map(strided_slice.get_attr, ("ellipsis_mask", "new_axis_mask")))


def _reference(name: str, array: np.ndarray) -> TensorProto:
    """A weight's name and shape. The runtime is given its values when it opens the graph."""
    kind = helper.np_dtype_to_tensor_dtype(array.dtype)
    tensor = TensorProto(name=name, data_type=kind, dims=array.shape, data_location=TensorProto.EXTERNAL)
    tensor.external_data.add(key="location", value="weights")
    return tensor
