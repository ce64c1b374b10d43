"""How good `fit` is on one data set: accuracy, its own estimate, calibration, unknowns and wrong labels.

python -m benchmarks.classifier EXAMPLES TEST [--classes N --shots K] [--strangers FOLDER]

Pictures are embedded once, into the cache, and everything else is computed from their features.
"""

import argparse
import itertools
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from sklearn.metrics import roc_auc_score

from fewshot_tf.classifier.accuracy import wilson_interval
from fewshot_tf.classifier.encoder import Encoder
from fewshot_tf.classifier.examples import Example, Labelled, list_examples, read_examples
from fewshot_tf.classifier.familiarity import DEFAULT_STRICTNESS
from fewshot_tf.classifier.fitted import Fitted
from fewshot_tf.classifier.inputs import Named
from fewshot_tf.classifier.source import DEFAULT_BACKBONE, choose_source
from fewshot_tf.evaluation.statistics import estimate
from pipelines.walk import picture_files

SEEDS, BINS, TESTS_A_CLASS, STRANGERS, WRONG_SHARE = 5, 15, 10, 200, 0.1
ANIMALS = ("n01", "n020", "n021")  # the starts of ImageNet's numbers for them


class Embedded(NamedTuple):
    examples: list[Example]
    features: np.ndarray

    @property
    def labels(self) -> np.ndarray:
        return np.array([example.label for example in self.examples])


def sample(folder: Path, classes: int | None, each: int | None) -> list[Labelled]:
    """Evenly spaced classes, and random pictures of each; neighbours by name are often near copies."""
    groups = [list(own) for _, own in itertools.groupby(list_examples(folder, None), lambda one: one.label)]
    chosen = groups[:: len(groups) // classes][:classes] if classes else groups
    random = np.random.default_rng(0)
    return [own[place] for own in chosen for place in sorted(random.permutation(len(own))[:each])]


def embedded(encoder: Encoder, listed: list[Labelled]) -> Embedded:
    read = read_examples(listed, encoder.framing, skip_unreadable=False)
    return Embedded([example for example, _ in read], encoder.embed_examples(read)[0])


def fit(encoder: Encoder, given: Embedded) -> Fitted:
    return Fitted.learn(encoder, given.examples, given.features, "auto", 0)


def answers(fitted: Fitted, pictures: Embedded) -> dict[str, Any]:
    outputs = {
        name: part.numpy() for name, part in fitted.served(pictures.features, DEFAULT_STRICTNESS).items()
    }
    return outputs | {
        "right": np.array(fitted.classes)[outputs["probabilities"].argmax(1)] == pictures.labels
    }


def share(hits: np.ndarray) -> str:
    low, high = wilson_interval(hits.sum(), len(hits))
    return f"{100 * hits.mean():.1f}% ({100 * low:.1f} to {100 * high:.1f}, of {len(hits):,})"


def calibration_error(confidences: np.ndarray, right: np.ndarray) -> float:
    bins = np.minimum((confidences * BINS).astype(int), BINS - 1)
    return np.abs(np.bincount(bins, confidences - right)).sum() / len(right)


def whole_set(fitted: Fitted, test: Embedded) -> None:
    report, answered = fitted.report, answers(fitted, test)
    print("{classes} classes, {examples} examples, {backbone} at {size} px, {head}".format(**report))
    print("estimate: {accuracy} {interval}, of {held_out}; warned of optimism: {optimistic}".format(**report))
    print(f"test accuracy, unknown off: {share(answered['right'])}")
    print(f"calibration error: {calibration_error(answered['confidences'], answered['right']):.3f}")
    print(f"known pictures called unknown: {share(~answered['known'])}")
    print(f"examples flagged: {len(report['flagged'])}")


def classes_left_out(encoder: Encoder, given: Embedded, test: Embedded) -> None:
    classes, rows = np.unique(given.labels), []
    for seed in range(SEEDS):
        taught = np.random.default_rng(seed).permutation(classes)[len(classes) // 4 :]
        kept, known = np.isin(given.labels, taught), np.isin(test.labels, taught)
        fitted = fit(encoder, Embedded(list(itertools.compress(given.examples, kept)), given.features[kept]))
        answered = answers(fitted, test)
        areas = [roc_auc_score(known, answered[name]) for name in ("familiarities", "confidences")]
        rows.append([*areas, *(np.mean(~answered["known"][part]) for part in (known, ~known))])
    titles = (
        "AUROC of familiarity",
        "AUROC of confidence",
        "known called unknown",
        "left out called unknown",
    )
    over_seeds("a quarter of the classes left out", titles, rows)


def wrong_labels(encoder: Encoder, given: Embedded, test: Embedded) -> None:
    classes, numbers = np.unique(given.labels, return_inverse=True)
    rows = []
    for seed in range(SEEDS):
        random = np.random.default_rng(seed)
        wrong = random.permutation(len(numbers)) < round(WRONG_SHARE * len(numbers))
        labels = classes[(numbers + wrong * random.integers(1, len(classes), len(numbers))) % len(classes)]
        examples = [one._replace(label=str(label)) for one, label in zip(given.examples, labels, strict=True)]
        fitted = fit(encoder, Embedded(examples, given.features))
        flagged = np.isin([one.name for one in examples], [one["path"] for one in fitted.report["flagged"]])
        accuracy = answers(fitted, test)["right"].mean()
        rows.append([flagged[wrong].mean(), flagged.mean(), fitted.report["head"]["robust"], accuracy])
    titles = ("wrong ones flagged", "all flagged", "down-weighting chosen", "test accuracy")
    over_seeds(f"{WRONG_SHARE:.0%} of the examples mislabelled", titles, rows)


def over_seeds(heading: str, titles: tuple[str, ...], rows: list[list[float]]) -> None:
    print(f"{heading}, {SEEDS} seeds, in per cent:")
    for title, values in zip(titles, 100 * np.array(rows).T, strict=True):
        print(f"  {title}: {estimate(values)} (from {values.min():.1f} to {values.max():.1f})", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("examples", type=Path)
    parser.add_argument("test", type=Path)
    parser.add_argument("--classes", type=int)
    parser.add_argument("--shots", type=int)
    parser.add_argument("--backbone", default=DEFAULT_BACKBONE)
    parser.add_argument("--strangers", type=Path, help="miniImageNet's pictures, whose animals are used")
    arguments = parser.parse_args()
    listed = sample(arguments.examples, arguments.classes, arguments.shots)
    encoder = Encoder.of(choose_source(arguments.backbone, pictures=[one.named for one in listed]))
    given = embedded(encoder, listed)
    test = embedded(encoder, sample(arguments.test, arguments.classes, TESTS_A_CLASS))
    whole_set(fitted := fit(encoder, given), test)
    if arguments.strangers:
        files = [file for file in picture_files(arguments.strangers) if file.name.startswith(ANIMALS)]
        spread = files[:: len(files) // STRANGERS][:STRANGERS]
        strangers = embedded(encoder, [Labelled(file.name, Named(file.name, file)) for file in spread])
        print(f"animals called unknown: {share(~answers(fitted, strangers)['known'])}")
    classes_left_out(encoder, given, test)
    wrong_labels(encoder, given, test)


if __name__ == "__main__":
    main()
