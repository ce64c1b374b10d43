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

from fewshot_tf.classifier.accuracy import wilson_interval
from fewshot_tf.classifier.encoder import Encoder
from fewshot_tf.classifier.examples import Example, Labelled, list_examples, read_examples
from fewshot_tf.classifier.familiarity import DEFAULT_STRICTNESS
from fewshot_tf.classifier.fitted import Fitted
from fewshot_tf.classifier.names import ClassNames, given_words
from fewshot_tf.classifier.source import DEFAULT_BACKBONE, choose_source
from fewshot_tf.evaluation.statistics import estimate

SEEDS, BINS, WRONG_SHARE = 5, 15, 0.1
DRAWS = {"5 shots": [range(0, 5), range(5, 10), range(10, 15)], "15 shots": [range(15)]}


class Embedded(NamedTuple):
    examples: list[Example]
    features: np.ndarray

    @property
    def labels(self) -> np.ndarray:
        return np.array([example.label for example in self.examples])

    @property
    def ranks(self) -> np.ndarray:
        """Each picture's place within its class."""
        return np.concatenate([np.arange(len([*own])) for _, own in itertools.groupby(self.labels)])

    def where(self, mask: np.ndarray) -> "Embedded":
        return Embedded(list(itertools.compress(self.examples, mask)), self.features[mask])

    def labelled(self, labels: Any) -> "Embedded":
        pairs = zip(self.examples, labels, strict=True)
        return self._replace(examples=[one._replace(label=str(label)) for one, label in pairs])


class Fitter(NamedTuple):
    encoder: Encoder
    names: ClassNames | None

    def __call__(self, given: Embedded) -> Fitted:
        names = self.names and self.names.read(set(given.labels), self.encoder)
        return Fitted.learn(self.encoder, given.examples, given.features, "auto", 0, names=names)


def sample(folder: Path, classes: int | None, each: int | None) -> list[Labelled]:
    """Evenly spaced classes, and random pictures of each; neighbours by name are often near copies."""
    groups = [list(own) for _, own in itertools.groupby(list_examples(folder, None), lambda one: one.label)]
    chosen = groups[:: len(groups) // classes][:classes] if classes else groups
    random = np.random.default_rng(0)
    return [own[place] for own in chosen for place in sorted(random.permutation(len(own))[:each])]


def embedded(encoder: Encoder, listed: list[Labelled]) -> Embedded:
    read = read_examples(listed, encoder.framing, skip_unreadable=False)
    return Embedded([example for example, _ in read], encoder.embed_examples(read)[0])


def answers(fitted: Fitted, pictures: Embedded) -> dict[str, Any]:
    decision = fitted.decide(pictures.features, DEFAULT_STRICTNESS)
    outputs = {name: part.numpy() for name, part in decision._asdict().items()}
    return outputs | {"right": np.array(fitted.own_classes)[outputs["likeliest"]] == pictures.labels}


def share(hits: np.ndarray) -> str:
    """With a row for each draw, the interval is that of one draw's pictures."""
    low, high = wilson_interval(round(hits.mean() * hits.shape[-1]), hits.shape[-1])
    return f"{100 * hits.mean():.1f} ({100 * low:.1f} to {100 * high:.1f}, of {hits.shape[-1]:,})"


def calibration_error(confidences: np.ndarray, right: np.ndarray) -> float:
    bins = np.minimum((confidences * BINS).astype(int), BINS - 1)
    return np.abs(np.bincount(bins, confidences - right)).sum() / len(right)


def logistic_regression(encoder: Encoder, given: Embedded, test: Embedded) -> np.ndarray:
    """What a user would write: scikit-learn's defaults, on the backbones' standardised outputs."""
    rows, tests = (encoder.directions(part.features) for part in (given, test))
    mean, deviation = rows.mean(axis=0), rows.std(axis=0) + 1e-9
    model = LogisticRegression(max_iter=1000).fit((rows - mean) / deviation, given.labels)
    return model.predict((tests - mean) / deviation) == test.labels


def accuracy(fit: Fitter, draws: list[Embedded], test: Embedded) -> Iterator[str]:
    fits = [fit(given) for given in draws]
    each = [answers(fitted, test) for fitted in fits]
    found = {name: np.array([one[name] for one in each]) for name in ("right", "known", "confidences")}
    yield f"accuracy {share(found['right'])}"
    usual = [logistic_regression(fit.encoder, given, test) for given in draws]
    yield f"logistic regression {share(np.array(usual))}"
    yield f"called unknown {share(~found['known'])}"
    yield f"calibration error {calibration_error(found['confidences'].ravel(), found['right'].ravel()):.3f}"
    for key in ("accuracy", "optimistic", "name_weight"):
        yield f"fit's {key} {[fitted.report[key] for fitted in fits]}"


def with_names(fit: Fitter, given: Embedded, test: Embedded) -> Iterator[str]:
    """Meaningless names are the classes' own, shuffled, which is worse than any code would be."""
    assert fit.names
    classes, numbers = np.unique(given.labels, return_inverse=True)
    alone = Fitter(fit.encoder, fit.names._replace(words=given_words(classes.tolist())))
    names = alone.names and alone.names.read(classes.tolist(), fit.encoder)
    fitted = Fitted.learn(fit.encoder, [], given.features[:0], "auto", 0, names=names)
    yield f"names alone {share(answers(fitted, test)['right'])}"
    rights: dict[str, list[np.ndarray]] = {"no names": [], "names": [], "meaningless names": []}
    for seed in range(SEEDS):
        random = np.random.default_rng(seed)
        chosen = [random.choice(np.flatnonzero(numbers == number)) for number in range(len(classes))]
        shot = given.where(np.isin(np.arange(len(numbers)), chosen))
        order = random.permutation(classes).tolist()
        words = dict(zip(order, map(fit.names.words_of, np.roll(order, 1).tolist()), strict=True))
        for own, class_names in zip(
            rights.values(), (None, fit.names, fit.names._replace(words=words)), strict=True
        ):
            own.append(answers(Fitter(fit.encoder, class_names)(shot), test)["right"])
    yield from (f"1 shot, {title} {share(np.array(own))}" for title, own in rights.items())


def classes_left_out(fit: Fitter, given: Embedded, test: Embedded) -> Iterator[str]:
    classes, areas = np.unique(given.labels), []
    for seed in range(SEEDS):
        taught = np.random.default_rng(seed).permutation(classes)[len(classes) // 4 :]
        familiarities = answers(fit(given.where(np.isin(given.labels, taught))), test)["familiarities"]
        areas.append(100 * roc_auc_score(np.isin(test.labels, taught), familiarities))
    yield f"a quarter of the classes left out: AUROC {estimate(np.array(areas))}"


def wrong_labels(fit: Fitter, given: Embedded, test: Embedded) -> Iterator[str]:
    classes, numbers = np.unique(given.labels, return_inverse=True)
    rows = []
    for seed in range(SEEDS):
        random = np.random.default_rng(seed)
        wrong = random.permutation(len(numbers)) < round(WRONG_SHARE * len(numbers))
        shifts = wrong * random.integers(1, len(classes), len(numbers))
        fitted = fit(given.labelled(classes[(numbers + shifts) % len(classes)]))
        flagged = np.isin(
            [one.name for one in given.examples], [one["path"] for one in fitted.report["flagged"]]
        )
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
        source = choose_source(arguments.backbone, pictures=[one.named for one in listed])
        encoder = encoders[source.framing] = encoders.get(source.framing) or Encoder.of(source)
        fit = Fitter(encoder, source.text_checkpoint and ClassNames(source.text_checkpoint, {}, {}))
        given = embedded(encoder, listed)
        if tests:
            test = embedded(encoder, sample(Path(tests), arguments.classes, arguments.tests))
            draws = {f"{len(given.examples)} examples": [given]}
        else:
            given, test = given.where(given.ranks < 15), given.where(given.ranks >= 15)
            draws = {
                title: [given.where(np.isin(given.ranks, one)) for one in own] for title, own in DRAWS.items()
            }
        for title, own in draws.items():
            print(f"{name}, {title}:", *accuracy(fit, own, test), sep="\n  ", flush=True)
        for part in filter(None, arguments.parts.split(",")):
            print("", *PARTS[part](fit, given, test), sep="\n  ", flush=True)


if __name__ == "__main__":
    main()
