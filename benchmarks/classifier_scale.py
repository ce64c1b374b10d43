"""`fit` at its limits: learning from embedded examples, beside the time that embedding takes.

python -m benchmarks.classifier_scale PHOTOS [--examples N --classes N]

Real features are mixed into as many made-up classes as are asked for. A fiftieth of the labels are wrong,
so that every round of doubting runs. The processor's time is counted, and the whole process's peak memory.
"""

import argparse
import resource
import tempfile
import time
from pathlib import Path

import numpy as np

from fewshot_tf.classifier import (
    DEFAULT_BACKBONE,
    Classifier,
    Encoder,
    ExampleSet,
    FitOptions,
    choose_source,
    picture_inputs,
    read_in_batches,
)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("photos", type=Path)
    parser.add_argument("--examples", type=int, default=10_000)
    parser.add_argument("--classes", type=int, default=2_000)
    parser.add_argument("--backbone", default=DEFAULT_BACKBONE)
    arguments, random = parser.parse_args(), np.random.default_rng(0)
    pictures = list(picture_inputs(arguments.photos))
    encoder = Encoder.of(choose_source(arguments.backbone, pictures=pictures))
    pixels = np.stack(
        [picture.pixels_or_error() for picture in next(read_in_batches(pictures, encoder.framing))]
    )
    encoder.embed(pixels[:2])
    start = time.process_time()
    encoder.embed(pixels)
    tenth = (time.process_time() - start) / len(pixels) * arguments.examples / 10

    real = encoder.embed_all(pictures)
    labels = np.arange(arguments.examples) * arguments.classes // arguments.examples
    truth = np.where(random.random(len(labels)) < 0.02, random.permutation(labels), labels)
    mixtures = random.normal(size=(arguments.classes, len(real)))[truth] + random.normal(
        size=(len(truth), len(real))
    )
    features = np.float32(mixtures / np.sqrt(2 * len(real))) @ (real - real.mean(axis=0))
    features += real.mean(axis=0)
    names = [f"{place:05}" for place in range(len(labels))]
    examples = ExampleSet.of([f"{label:05}" for label in labels], names, names, features)
    start = time.process_time()
    classifier = Classifier.from_examples(encoder, examples, FitOptions())
    with tempfile.TemporaryDirectory() as folder:
        classifier.save(folder)
    seconds, peak = time.process_time() - start, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e6
    print(f"learning and saving: {seconds:.0f} s, {seconds / tenth:.2f} of embedding a tenth ({tenth:.0f} s)")
    print(f"peak memory: {peak:.1f} GB; examples flagged: {len(classifier.report['flagged'])}")


if __name__ == "__main__":
    main()
