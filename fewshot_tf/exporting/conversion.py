"""Writing a model as one file for another runtime, with a description beside it. Both are checked first."""

import hashlib
import importlib
import importlib.util
import io
import json
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
from PIL import Image

from fewshot_tf.exporting.exportable import Exportable
from fewshot_tf.exporting.memory import return_free_memory
from pipelines.errors import UserError
from pipelines.outputs import output_file

if TYPE_CHECKING:
    from fewshot_tf.exporting.pixel_graph import PixelGraph

CONVERTED, DESCRIPTION = "exported model", "description of an exported model"
DESCRIPTION_FORMAT = 1
LIBRARIES = {"litert": ["ai_edge_litert"], "onnx": ["onnx", "onnxruntime", "tf2onnx"]}
PATTERNS_TRIED = 2
# How far the file's outputs may be from the model's, in the mean over those pictures. See `_gap`.
FLOAT_TOLERANCE, INT8_TOLERANCE = 0.002, 0.2


def require_libraries(runtime: str) -> None:
    missing = [name for name in LIBRARIES[runtime] if not importlib.util.find_spec(name)]
    if missing:
        raise UserError(
            f"This format needs {missing[0]}. In the project's folder, run: pip install '.[{runtime}]'"
        )


def description_file(file: Path) -> Path:
    return file.with_name(f"{file.name}.json")


def write_converted(source: Exportable, file: Path, runtime: str, int8: bool = False) -> float:
    """`runtime` is "litert" or "onnx". Returns how far the file's outputs were from the model's."""
    from fewshot_tf.exporting.pixel_graph import PixelGraph

    module = importlib.import_module(f"fewshot_tf.exporting.{runtime}_format")
    graph = PixelGraph(source.model, source.picture_outputs)
    pictures = _trial_pictures(source, graph.shape)
    expected = graph.answers(pictures)
    try:
        content = module.converted(graph, int8)
        return_free_memory()
        run = module.runner(content)
        answers = [run(pixels[None]) for pixels in pictures]
    except Exception as error:  # each converter and runtime has kinds of its own
        raise UserError(
            f"This model cannot be converted to {runtime} with built-in ops ({_summary(error)}). "
            "Nothing was written. Try another `format`, or another backbone."
        ) from error
    gap = _gap(answers, list(expected.values()))
    if not gap <= (INT8_TOLERANCE if int8 else FLOAT_TOLERANCE):
        remedy = "Drop `quantize`" if int8 else "Try another `format`"
        raise UserError(
            f"Converted, its outputs are {gap:.1%} off the model's. Nothing was written. {remedy}."
        )
    description = {
        "format": DESCRIPTION_FORMAT,
        "runtime": runtime,
        "weights": "int8" if int8 else "float32",
        "sha256": hashlib.sha256(content).hexdigest(),
        **_interface(source, graph),
    }
    with (
        output_file(description_file(file), DESCRIPTION) as text,
        output_file(file, CONVERTED, binary=True) as binary,
    ):
        binary.write(content)
        text.write(json.dumps(description, indent=2, ensure_ascii=False) + "\n")
        text.flush()  # so that a full disk shows before either file is replaced
    return gap


def _interface(source: Exportable, graph: "PixelGraph") -> dict[str, Any]:
    from fewshot_tf.exporting.pixel_graph import INPUT, client_framing

    return {
        "input": {"name": INPUT, "dtype": "uint8", "shape": graph.shape, "channels": "RGB"},
        "framing": client_framing(source.model.framing),
        "outputs": graph.output_names,
        "classes": source.classes,
        "unknown": source.unknown_rule,
    }


def _trial_pictures(source: Exportable, shape: tuple[int, ...]) -> np.ndarray:
    """Some of a classifier's examples, from their thumbnails; and for any model, patterns of colour."""
    pictures = [Image.open(io.BytesIO(thumbnail)).convert("RGB") for thumbnail in source.thumbnails]
    patterns = np.random.default_rng(0).integers(256, size=(PATTERNS_TRIED, 6, 7, 3), dtype=np.uint8)
    pictures += [Image.fromarray(pattern) for pattern in patterns]
    return np.stack([np.asarray(picture.resize((shape[2], shape[1]))) for picture in pictures])


def _gap(answers: list[list[np.ndarray]], expected: list[np.ndarray]) -> float:
    """A picture's gap is its worst output's distance, as a share of that output's length, or of 1 if more.

    This is the mean over the pictures. `answers` has each picture's outputs, and `expected` each output's
    rows. An output of true or false is left out, since a close call may fall either way.
    """
    gaps = [
        [
            np.linalg.norm(output - rows[place]) / np.linalg.norm(rows[place]).clip(1)
            for output, rows in zip(outputs, expected, strict=True)
            if rows.dtype != bool
        ]
        for place, outputs in enumerate(answers)
    ]
    return float(np.max(gaps, axis=1).mean())


def _summary(error: Exception) -> str:
    lines = [line.strip() for line in str(error).splitlines() if line.strip()] or [repr(error)]
    return next((line for line in lines if line.startswith(("TF Select ops", "Custom ops"))), lines[0])[:300]
