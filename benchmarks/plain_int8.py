"""One backbone in our int8, beside ONNX Runtime's own dynamic quantisation: speed and error.

python -m benchmarks.plain_int8 PHOTOS [--backbone B] [--count N]

The plain contestant is our float32 graph, with its fused attention, put through `quantize_dynamic` with a
scale for each channel, and with seven bits so that AVX2 does not saturate. Each gets one thread, they take
turns picture by picture, and the processor's time is counted.
"""

import argparse
import tempfile
import time
from pathlib import Path

import fewshot_tf  # noqa: F401 (before ONNX Runtime, whose telemetry it turns off)

# isort: split
import numpy as np
import onnx
import onnxruntime
from onnxruntime.quantization import quantize_dynamic

from fewshot_tf.backbones.runtime.network import INPUT, ROWS_GRAPH, RuntimeNetwork
from fewshot_tf.classifier import Encoder, choose_source
from pipelines.pictures import read_picture
from pipelines.walk import picture_files


def plainly_quantised(network: RuntimeNetwork) -> onnxruntime.InferenceSession:
    model = onnx.load_from_string(network.arrays[ROWS_GRAPH].tobytes())
    for tensor in model.graph.initializer:
        if tensor.name in network.arrays:
            tensor.CopyFrom(onnx.numpy_helper.from_array(network.arrays[tensor.name], tensor.name))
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
        "plain int8": plainly_quantised(exact.backend.network),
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
            outputs[name].append(rows[0, output])
    for name in sessions:
        cosine = np.vecdot(outputs[name], outputs["float32"]).mean()
        print(f"{name}: {1 / np.median(seconds[name]):.2f} pictures/s, cosine with float32 {cosine:.4f}")


if __name__ == "__main__":
    main()
