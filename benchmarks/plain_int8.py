"""One backbone in our int8, beside ONNX Runtime's own dynamic quantisation: speed and error.

python -m benchmarks.plain_int8 PHOTOS [--backbone B] [--count N]

Two graphs are put through `quantize_dynamic`: PyTorch's export of the model, which is what a user would make,
and our own float32 graph. They get a scale for each channel, and seven bits so that AVX2 does not saturate.
Each contestant gets one thread, they take turns picture by picture, and the processor's time is counted.
It needs torch and transformers, as `benchmarks.pretrained` does.
"""

import argparse
import io
import tempfile
import time
from pathlib import Path

import fewshot_tf  # noqa: F401 (before ONNX Runtime, whose telemetry it turns off)

# isort: split
import numpy as np
import onnx
import onnxruntime
import torch
from onnxruntime.quantization import quantize_dynamic

from benchmarks.pretrained import torch_model
from fewshot_tf.backbones.backbone import IMAGENET_DEVIATION, IMAGENET_MEAN
from fewshot_tf.backbones.pretrained.hub import find_checkpoint
from fewshot_tf.backbones.runtime.network import INPUT, ROWS_GRAPH, RuntimeNetwork
from fewshot_tf.classifier import Encoder, choose_source
from pipelines.pictures import read_picture
from pipelines.walk import picture_files


class UnitEmbedding(torch.nn.Module):
    """From uint8 pictures to a SigLIP's or DINOv2's output, at unit length."""

    def __init__(self, backbone: str) -> None:
        super().__init__()
        model = torch_model(find_checkpoint(backbone))
        self.model = getattr(model, "vision_model", model)
        is_dino = model.config.model_type == "dinov2"
        self.mean = torch.tensor(IMAGENET_MEAN if is_dino else 0.5)
        self.deviation = torch.tensor(IMAGENET_DEVIATION if is_dino else 0.5)

    def forward(self, pictures: torch.Tensor) -> torch.Tensor:
        inputs = (pictures.float() / 255 - self.mean) / self.deviation
        return torch.nn.functional.normalize(self.model(inputs.permute(0, 3, 1, 2)).pooler_output)


def pytorchs_graph(backbone: str, size: int) -> onnx.ModelProto:
    picture = torch.zeros((1, size, size, 3), dtype=torch.uint8)
    file = io.BytesIO()
    torch.onnx.export(UnitEmbedding(backbone).eval(), (picture,), file, input_names=[INPUT], dynamo=False)
    return onnx.load_from_string(file.getvalue())


def our_graph(network: RuntimeNetwork) -> onnx.ModelProto:
    model = onnx.load_from_string(network.arrays[ROWS_GRAPH].tobytes())
    for tensor in model.graph.initializer:
        if tensor.name in network.arrays:
            tensor.CopyFrom(onnx.numpy_helper.from_array(network.arrays[tensor.name], tensor.name))
    return model


def plainly_quantised(model: onnx.ModelProto) -> onnxruntime.InferenceSession:
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    with tempfile.TemporaryDirectory() as scratch:
        file = Path(scratch, "plain.onnx")
        types = {"DefaultTensorType": onnx.TensorProto.FLOAT}  # it infers none past the fused attention
        quantize_dynamic(model, file, per_channel=True, reduce_range=True, extra_options=types)
        return onnxruntime.InferenceSession(file, options)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("photos", type=Path)
    parser.add_argument("--backbone", default="siglip2-base")
    parser.add_argument("--count", type=int, default=12)
    arguments = parser.parse_args()
    exact = Encoder.of(choose_source(arguments.backbone, precision="float32"))
    rounded = Encoder.of(choose_source(arguments.backbone, precision="int8"))
    sessions = {
        "float32": exact.backend.network.session(ROWS_GRAPH, threads=1),
        "our int8": rounded.backend.network.session(ROWS_GRAPH, threads=1),
        "plain int8 of our graph": plainly_quantised(our_graph(exact.backend.network)),
        "plain int8 of PyTorch's": plainly_quantised(pytorchs_graph(arguments.backbone, exact.layout.size)),
    }
    files = picture_files(arguments.photos)
    output = exact.layout.output_span(exact.name)
    seconds: dict[str, list[float]] = {name: [] for name in sessions}
    outputs: dict[str, list[np.ndarray]] = {name: [] for name in sessions}
    for file in files[:: len(files) // arguments.count][: arguments.count]:
        pixels = read_picture(file, exact.framing)[None]
        for name, session in sessions.items():
            start = time.thread_time()
            (rows,) = session.run(None, {INPUT: pixels})
            seconds[name].append(time.thread_time() - start)
            outputs[name].append(rows[0, output] if rows.shape[1] == exact.dim else rows[0])
    for name in sessions:
        cosine = np.vecdot(outputs[name], outputs["float32"]).mean()
        print(f"{name}: {1 / np.median(seconds[name]):.2f} pictures/s, cosine with float32 {cosine:.4f}")


if __name__ == "__main__":
    main()
