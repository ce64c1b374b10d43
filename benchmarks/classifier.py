"""How good `fit` is: accuracy, its own estimate, calibration, unknowns, names and wrong labels.

python -m benchmarks.classifier SET... [--backbone B] [--shots K] [--classes N] [--tests N] [--with PART,...]

A SET is `EXAMPLES:TEST`, or one folder of class folders. Of each class there, in name order, the first 15
pictures are the examples (three draws of 5, and all 15), and the rest are the test. Pictures are embedded
once, into the cache, and everything else is computed from their features.
"""

import argparse
import itertools
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import roc_auc_score
from threadpoolctl import threadpool_limits

from fewshot_tf.classifier import (
    DEFAULT_BACKBONE,
    Classifier,
    ClassNames,
    Encoder,
    ExampleSet,
    FitOptions,
    LabelledPicture,
    choose_source,
    list_examples,
)
from fewshot_tf.classifier.data.examples import read_examples
from fewshot_tf.classifier.head.accuracy import wilson_interval
from fewshot_tf.evaluation.statistics import estimate

SEEDS, BINS, WRONG_SHARE = 5, 15, 0.1
DRAWS = {"5 shots": [range(0, 5), range(5, 10), range(10, 15)], "15 shots": [range(15)]}


class Fitter(NamedTuple):
    encoder: Encoder
    names: ClassNames | None

    def __call__(self, given: ExampleSet, named_classes: tuple[str, ...] = ()) -> Classifier:
        return Classifier.from_examples(
            self.encoder, given, FitOptions(names=self.names, named_classes=named_classes)
        )


def ranks(examples: ExampleSet) -> np.ndarray:
    """Each picture's place within its class."""
    return np.concatenate([np.arange(len([*members])) for _, members in itertools.groupby(examples.labels)])


def sample(folder: Path, classes: int | None, each: int | None) -> list[LabelledPicture]:
    """Evenly spaced classes, and random pictures of each. Neighbours by name are often near copies."""
    by_label = itertools.groupby(list_examples(folder), lambda labelled: labelled.label)
    groups = [list(members) for _, members in by_label]
    chosen = groups[:: len(groups) // classes][:classes] if classes else groups
    random = np.random.default_rng(0)
    return [group[place] for group in chosen for place in sorted(random.permutation(len(group))[:each])]


def embedded(encoder: Encoder, listed: list[LabelledPicture]) -> ExampleSet:
    """In the order of the pictures' names."""
    examples, _ = encoder.embed_examples(read_examples(listed, encoder.framing))
    places = {labelled.picture.name: place for place, labelled in enumerate(listed)}
    return examples.take(np.argsort([places[name] for name in examples.names]))


def answers(classifier: Classifier, pictures: ExampleSet) -> dict[str, Any]:
    decision = classifier.decide(pictures.features)
    return decision._asdict() | {"right": np.array(classifier.labels)[decision.likeliest] == pictures.labels}


def share(hits: np.ndarray) -> str:
    """With a row for each draw, the interval is that of one draw's pictures."""
    low, high = wilson_interval(round(hits.mean() * hits.shape[-1]), hits.shape[-1])
    return f"{100 * hits.mean():.1f} ({100 * low:.1f} to {100 * high:.1f}, of {hits.shape[-1]:,})"


def calibration_error(confidences: np.ndarray, right: np.ndarray) -> float:
    bins = np.minimum((confidences * BINS).astype(int), BINS - 1)
    return np.abs(np.bincount(bins, confidences - right)).sum() / len(right)


def logistic_regression(encoder: Encoder, given: ExampleSet, test: ExampleSet) -> np.ndarray:
    """What a user would write: scikit-learn's defaults, on the backbones' standardised outputs."""
    rows, tests = (encoder.directions(part.features) for part in (given, test))
    mean, deviation = rows.mean(axis=0), rows.std(axis=0) + 1e-9
    model = LogisticRegression(max_iter=1000).fit((rows - mean) / deviation, given.labels)
    return model.predict((tests - mean) / deviation) == test.labels


def accuracy(fit: Fitter, draws: list[ExampleSet], test: ExampleSet) -> Iterator[str]:
    fits = [fit(given) for given in draws]
    each = [answers(fitted, test) for fitted in fits]
    found = {name: np.array([draw[name] for draw in each]) for name in ("right", "known", "confidences")}
    yield f"accuracy {share(found['right'])}"
    usual = [logistic_regression(fit.encoder, given, test) for given in draws]
    yield f"logistic regression {share(np.array(usual))}"
    yield f"called unknown {share(~found['known'])}"
    yield f"calibration error {calibration_error(found['confidences'].ravel(), found['right'].ravel()):.3f}"
    for key in ("accuracy", "optimistic", "name_weight"):
        yield f"fit's {key} {[fitted.report[key] for fitted in fits]}"


def with_names(fit: Fitter, given: ExampleSet, test: ExampleSet) -> Iterator[str]:
    """Meaningless names are the classes' own, shuffled, which is worse than any code would be."""
    assert fit.names
    classes, numbers = np.unique(given.labels, return_inverse=True)
    words = {label: fit.names.words_of(label) or label for label in classes}
    alone = Fitter(fit.encoder, fit.names._replace(words=words))(given.take([]), tuple(classes))
    yield f"names alone {share(answers(alone, test)['right'])}"
    rights: dict[str, list[np.ndarray]] = {"no names": [], "names": [], "meaningless names": []}
    for seed in range(SEEDS):
        random = np.random.default_rng(seed)
        chosen = [random.choice(np.flatnonzero(numbers == number)) for number in range(len(classes))]
        shot = given.take(np.isin(np.arange(len(numbers)), chosen))
        order = random.permutation(classes).tolist()
        words = dict(zip(order, map(fit.names.words_of, np.roll(order, 1).tolist()), strict=True))
        choices = (None, fit.names, fit.names._replace(words=words))
        for title, class_names in zip(rights, choices, strict=True):
            rights[title].append(answers(Fitter(fit.encoder, class_names)(shot), test)["right"])
    yield from (f"1 shot, {title} {share(np.array(hits))}" for title, hits in rights.items())


def classes_left_out(fit: Fitter, given: ExampleSet, test: ExampleSet) -> Iterator[str]:
    classes, areas = np.unique(given.labels), []
    for seed in range(SEEDS):
        taught = np.random.default_rng(seed).permutation(classes)[len(classes) // 4 :]
        familiarities = answers(fit(given.take(np.isin(given.labels, taught))), test)["familiarities"]
        areas.append(100 * roc_auc_score(np.isin(test.labels, taught), familiarities))
    yield f"a quarter of the classes left out: AUROC {estimate(np.array(areas))}"


def wrong_labels(fit: Fitter, given: ExampleSet, test: ExampleSet) -> Iterator[str]:
    classes, numbers = np.unique(given.labels, return_inverse=True)
    rows = []
    for seed in range(SEEDS):
        random = np.random.default_rng(seed)
        wrong = random.permutation(len(numbers)) < round(WRONG_SHARE * len(numbers))
        shifts = wrong * random.integers(1, len(classes), len(numbers))
        fitted = fit(given.with_columns(labels=classes[(numbers + shifts) % len(classes)]))
        flagged = np.isin(given.names, [example["path"] for example in fitted.report["flagged"]])
        rows.append([flagged[wrong].mean(), flagged.mean(), answers(fitted, test)["right"].mean()])
    for title, values in zip(
        ("wrong ones flagged", "all flagged", "accuracy"), 100 * np.array(rows).T, strict=True
    ):
        yield f"a tenth mislabelled: {title} {estimate(values)}"


PARTS = {"names": with_names, "unknown": classes_left_out, "wrong": wrong_labels}


@threadpool_limits.wrap(limits=1)
def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("sets", nargs="+")
    parser.add_argument("--classes", type=int)
    parser.add_argument("--shots", type=int)
    parser.add_argument("--tests", type=int, default=10, help="pictures a class from TEST")
    parser.add_argument("--backbone", default=DEFAULT_BACKBONE)
    parser.add_argument("--with", dest="parts", default="", help=f"any of {', '.join(PARTS)}")
    arguments, encoders = parser.parse_args(), dict[Any, Encoder]()
    for name in arguments.sets:
        folder, _, tests = name.partition(":")
        listed = sample(Path(folder), arguments.classes, arguments.shots)
        source = choose_source(arguments.backbone, pictures=[labelled.picture for labelled in listed])
        encoder = encoders[source.framing] = encoders.get(source.framing) or Encoder.of(source)
        fit = Fitter(encoder, ClassNames.of(source))
        given = embedded(encoder, listed)
        if tests:
            test = embedded(encoder, sample(Path(tests), arguments.classes, arguments.tests))
            draws = {f"{len(given)} examples": [given]}
        else:
            given, test = given.take(ranks(given) < 15), given.take(ranks(given) >= 15)
            draws = {
                title: [given.take(np.isin(ranks(given), draw)) for draw in chosen]
                for title, chosen in DRAWS.items()
            }
        for title, sets in draws.items():
            print(f"{name}, {title}:", *accuracy(fit, sets, test), sep="\n  ", flush=True)
        for part in filter(None, arguments.parts.split(",")):
            print("", *PARTS[part](fit, given, test), sep="\n  ", flush=True)


if __name__ == "__main__":
    main()
