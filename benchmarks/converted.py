"""Each way to run a classifier beside `predict`: `serve`, the SavedModel, and the LiteRT and ONNX files.

python -m benchmarks.converted CLASSIFIER TEST_PHOTOS [serve saved-model litert litert-int8 onnx onnx-int8]

TEST_PHOTOS has a folder for each class. The SavedModel decodes the photos itself, as in TF Serving. A LiteRT
or ONNX file is run by its example, without TensorFlow, and that CPU time includes the example's start.
"""

import os
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
from scipy.stats import binomtest

from fewshot_tf import Classifier
from fewshot_tf.server.served_model import ServedModel
from pipelines.walk import picture_files

EXAMPLES = Path(__file__).parent.parent / "examples"
KINDS = ["serve", "saved-model", "litert", "litert-int8", "onnx", "onnx-int8"]
Answers = tuple[np.ndarray, np.ndarray]
"""Each photo's label, which may be "unknown", and its likeliest class."""


def accuracy(likeliest: np.ndarray, truth: list[str]) -> str:
    right = int(np.sum(likeliest == truth))
    low, high = binomtest(right, len(truth)).proportion_ci(method="wilson")
    return f"accuracy {right / len(truth):.1%} ({low:.1%}–{high:.1%})"


def export(folder: str, kind: str, out: Path) -> str:
    """Export in a process of its own. Returns the size of the result, and that process's peak memory."""
    command = [sys.executable, "-m", "fewshot_tf.export", folder, "--out", str(out)]
    command += ["--format", kind.removesuffix("-int8")]
    command += ["--quantize", "int8"] if kind.endswith("-int8") else []
    process = subprocess.Popen(command, stdout=subprocess.DEVNULL)
    _, status, usage = os.wait4(process.pid, 0)
    if status:
        raise SystemExit(f"The export to {kind} failed.")
    peak_bytes = usage.ru_maxrss * (1 if sys.platform == "darwin" else 1024)
    size = sum(file.stat().st_size for file in [out, *out.rglob("*")])
    return f"{size / 1e6:.0f} MB, exported in {peak_bytes / 1e9:.2f} GB of memory, "


def served_answers(folder: str, photos: list[Path]) -> Answers:
    model = ServedModel(Path(folder))
    model.refresh()
    files = np.array([photo.read_bytes() for photo in photos], object)
    return labels_and_likeliest(model.current.run("serving_default", {"pictures": files}))


def saved_model_answers(base: Path, photos: list[Path]) -> Answers:
    import tensorflow as tf

    model = tf.saved_model.load(str(base / "1"))
    outputs = model.signatures["serving_default"](tf.constant([photo.read_bytes() for photo in photos]))
    return labels_and_likeliest({name: output.numpy() for name, output in outputs.items()})


def labels_and_likeliest(outputs: dict[str, np.ndarray]) -> Answers:
    likeliest = outputs["classes"][0][outputs["probabilities"].argmax(axis=1)]
    return as_text(outputs["labels"]), as_text(likeliest)


def as_text(names: np.ndarray) -> np.ndarray:
    return np.array([name.decode() if isinstance(name, bytes) else name for name in names])


def example_answers(file: Path, runtime: str, photos: list[Path]) -> Answers:
    printed = subprocess.check_output([sys.executable, EXAMPLES / f"classify_{runtime}.py", file, *photos])
    rows = np.array([line.split("\t") for line in printed.decode().splitlines()])
    return rows[:, 1], rows[:, 2]


def main() -> None:
    folder, tests, *kinds = sys.argv[1:]
    photos = list(picture_files(Path(tests)))
    truth = [photo.parent.relative_to(tests).as_posix() for photo in photos]
    predictions = Classifier.load(folder).predict(photos)
    expected_labels = [found.label for found in predictions]
    expected = np.array([found.label if found.known else found.runners_up[0][0] for found in predictions])
    print(f"predict: {len(photos)} photos, {accuracy(expected, truth)}", flush=True)
    for kind in kinds or KINDS:
        with tempfile.TemporaryDirectory() as scratch:
            out = Path(scratch, kind)
            exported = "" if kind == "serve" else export(folder, kind, out)
            start = sum(os.times()[:4])
            if kind == "serve":
                labels, likeliest = served_answers(folder, photos)
            elif kind == "saved-model":
                labels, likeliest = saved_model_answers(out, photos)
            else:
                labels, likeliest = example_answers(out, kind.removesuffix("-int8"), photos)
        milliseconds = 1000 * (sum(os.times()[:4]) - start) / len(photos)
        print(
            f"{kind}: {exported}{milliseconds:.0f} CPU ms a photo, "
            f"predict's label on {np.mean(labels == expected_labels):.1%}, "
            f"its likeliest class on {np.mean(likeliest == expected):.1%}, {accuracy(likeliest, truth)}",
            flush=True,
        )


if __name__ == "__main__":
    main()
