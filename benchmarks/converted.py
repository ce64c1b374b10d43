"""A classifier's LiteRT and ONNX files beside `predict`, each run by its example, without TensorFlow.

python -m benchmarks.converted CLASSIFIER TEST_PHOTOS [litert litert-int8 onnx onnx-int8]

TEST_PHOTOS has a folder for each class. The CPU time includes the example's start and its decoding.
"""

import os
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
from scipy.stats import binomtest

from fewshot_tf import Classifier, export
from pipelines.walk import picture_files

EXAMPLES = Path(__file__).parent.parent / "examples"
KINDS = ["litert", "litert-int8", "onnx", "onnx-int8"]


def accuracy(likeliest: np.ndarray, truth: list[str]) -> str:
    right = int(np.sum(likeliest == truth))
    low, high = binomtest(right, len(truth)).proportion_ci(method="wilson")
    return f"accuracy {right / len(truth):.1%} ({low:.1%}–{high:.1%})"


def main() -> None:
    folder, tests, *kinds = sys.argv[1:]
    photos = list(picture_files(Path(tests)))
    truth = [photo.parent.relative_to(tests).as_posix() for photo in photos]
    predictions = Classifier.load(folder).predict(photos)
    likeliest = np.array([one.label if one.known else one.runners_up[0][0] for one in predictions])
    print(f"predict: {len(photos)} photos, {accuracy(likeliest, truth)}")
    for kind in kinds or KINDS:
        runtime, _, weights = kind.partition("-")
        with tempfile.TemporaryDirectory() as scratch:
            file, flags = Path(scratch, kind), ["--quantize", weights] if weights else []
            export.main([folder, "--format", runtime, "--out", str(file), *flags])
            start, megabytes = sum(os.times()[2:4]), file.stat().st_size / 1e6
            printed = subprocess.check_output(
                [sys.executable, EXAMPLES / f"classify_{runtime}.py", file, *photos]
            )
        _, labels, found, _ = np.array([line.split("\t") for line in printed.decode().splitlines()]).T
        milliseconds = 1000 * (sum(os.times()[2:4]) - start) / len(photos)
        print(
            f"{kind}: {megabytes:.0f} MB, {milliseconds:.0f} CPU ms a photo, "
            f"predict's label on {np.mean(labels == [one.label for one in predictions]):.1%}, "
            f"its likeliest class on {np.mean(found == likeliest):.1%}, {accuracy(found, truth)}",
            flush=True,
        )


if __name__ == "__main__":
    main()
