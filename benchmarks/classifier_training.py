"""What training the backbone gains: `finetune`, and a whole ResNet-18 as a user would fine-tune it.

python -m benchmarks.classifier_training SET... [--shots K] [--finetune BACKBONE]

Of each class, in name order, the first K pictures are the examples, and those after the 15th the test.
"""

import argparse
from pathlib import Path

import keras
import numpy as np
import tensorflow as tf

from benchmarks.classifier import share
from fewshot_tf import Classifier
from fewshot_tf.backbones import make_backbone
from pipelines.framing import tiled_framing
from pipelines.pictures import read_picture

SIZE, EPOCHS, BATCH, RATE = 128, 15, 16, 1e-3
Classes = dict[str, list[Path]]


def stacked(classes: Classes) -> tuple[np.ndarray, np.ndarray]:
    framing = tiled_framing(SIZE, (1, 1), None)
    pixels = [read_picture(path, framing) for paths in classes.values() for path in paths]
    return np.stack(pixels), np.arange(len(classes)).repeat([*map(len, classes.values())])


def resnet(examples: Classes, tests: Classes) -> np.ndarray:
    """Every weight is trained, by Adam on a cosine schedule, with mirrored pictures."""
    keras.utils.set_random_seed(0)
    (pixels, labels), (test_pixels, truth) = stacked(examples), stacked(tests)
    backbone = make_backbone("resnet18")
    backbone.build((None, SIZE, SIZE, 3))
    backbone.load_pretrained()
    parts = [keras.layers.RandomFlip("horizontal"), backbone, keras.layers.GlobalAveragePooling2D()]
    model = keras.Sequential([keras.Input((SIZE, SIZE, 3)), *parts, keras.layers.Dense(len(examples))])
    schedule = keras.optimizers.schedules.CosineDecay(RATE, EPOCHS * -(-len(labels) // BATCH))
    model.compile(
        keras.optimizers.Adam(schedule), keras.losses.SparseCategoricalCrossentropy(True), jit_compile=False
    )
    model.fit(np.float32(pixels), labels, BATCH, EPOCHS, verbose=0)
    return tf.argmax(model.predict(np.float32(test_pixels), verbose=0), axis=1).numpy() == truth


def right(classifier: Classifier, tests: Classes) -> np.ndarray:
    found = ((label, classifier.predict(paths, unknown="off")) for label, paths in tests.items())
    return np.array([answer.label == label for label, answers in found for answer in answers])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("sets", type=Path, nargs="+")
    parser.add_argument("--shots", type=int, default=5)
    parser.add_argument("--finetune", metavar="BACKBONE", help="in the place of ResNet-18")
    arguments = parser.parse_args()
    for root in arguments.sets:
        classes = {folder.name: sorted(folder.iterdir()) for folder in sorted(root.iterdir())}
        examples = {label: paths[: arguments.shots] for label, paths in classes.items()}
        tests = {label: paths[15:] for label, paths in classes.items()}
        if not arguments.finetune:
            print(f"{root.name}: ResNet-18 {share(resnet(examples, tests))}", flush=True)
        for finetune in (False, True) if arguments.finetune else ():
            classifier = Classifier.fit(examples, backbone=arguments.finetune, finetune=finetune)
            print(
                f"{root.name}: {share(right(classifier, tests))}",
                classifier.report.get("finetune", ""),
                flush=True,
            )


if __name__ == "__main__":
    main()
