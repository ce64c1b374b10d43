"""What int8 costs in accuracy: the same draws of examples in both precisions, on the same test pictures.

python -m benchmarks.precision SET... [--one-class GOOD:TEST] [--draws N]

A SET is `EXAMPLES:TEST`, or one folder of class folders, whose first 15 pictures a class are the examples
and the rest the test. A draw takes 5 examples a class at random. For one class it takes half of GOOD, and the
class `good` in TEST is to be told from the others. Names, tiles and leaving a backbone out are all off.
"""

import argparse
from pathlib import Path

import numpy as np
from sklearn.metrics import roc_auc_score

from fewshot_tf.classifier import Classifier, Encoder, ExampleSet, FitOptions, choose_source, list_examples
from fewshot_tf.evaluation.statistics import estimate

PRECISIONS = ("float32", "int8")
SHOTS, EXAMPLES_A_CLASS = 5, 15


def embedded(encoder: Encoder, folder: str) -> ExampleSet:
    listed = list_examples(Path(folder), None)
    names = [labelled.picture.name for labelled in listed]
    features = encoder.embed_all([labelled.picture for labelled in listed])
    return ExampleSet.of([labelled.label for labelled in listed], names, names, features)


def ranks(labels: np.ndarray, order: np.ndarray) -> np.ndarray:
    """Each picture's place within its class, when the pictures are sorted by `order`."""
    return np.array([np.sum(order[labels == label] < order[row]) for row, label in enumerate(labels)])


def accuracies(encoder: Encoder, given: str, draws: int) -> list[float]:
    folder, _, test_folder = given.partition(":")
    examples = embedded(encoder, folder)
    if test_folder:
        tests = embedded(encoder, test_folder)
    else:
        is_example = ranks(examples.labels, np.arange(len(examples))) < EXAMPLES_A_CLASS
        examples, tests = examples.take(is_example), examples.take(~is_example)
    scores = []
    for seed in range(draws):
        order = np.random.default_rng(seed).permutation(len(examples))
        drawn = examples.take(ranks(examples.labels, order) < SHOTS)
        classifier = Classifier.from_examples(encoder, drawn, FitOptions())
        answers = np.array(classifier.labels)[classifier.decide(tests.features).likeliest]
        scores.append(100 * np.mean(answers == tests.labels))
    return scores


def areas(encoder: Encoder, given: str, draws: int) -> list[float]:
    examples, tests = (embedded(encoder, folder) for folder in given.split(":"))
    scores = []
    for seed in range(draws):
        drawn = examples.take(np.random.default_rng(seed).permutation(len(examples)) < len(examples) // 2)
        decision = Classifier.from_examples(encoder, drawn, FitOptions()).decide(tests.features)
        scores.append(100 * roc_auc_score(tests.labels == "good", decision.familiarities))
    return scores


def show(title: str, exact: list[float], rounded: list[float]) -> None:
    difference = estimate(np.subtract(rounded, exact))
    print(f"{title}: float32 {np.mean(exact):.2f}, int8 {np.mean(rounded):.2f}, difference {difference}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("sets", nargs="*")
    parser.add_argument("--one-class", metavar="GOOD:TEST")
    parser.add_argument("--draws", type=int, default=10)
    arguments = parser.parse_args()
    sources = [choose_source(precision=precision) for precision in PRECISIONS]
    encoders = [Encoder.of(source) for source in sources] if arguments.sets else []
    for given in arguments.sets:
        show(given, *[accuracies(encoder, given, arguments.draws) for encoder in encoders])
    if arguments.one_class:
        encoders = [Encoder.of(source._replace(patches=True)) for source in sources]
        show("AUROC", *[areas(encoder, arguments.one_class, arguments.draws) for encoder in encoders])


if __name__ == "__main__":
    main()
