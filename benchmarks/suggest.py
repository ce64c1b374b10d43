"""Accuracy after labelling `suggest`'s picks, against random picks from the same heap.

    python -m benchmarks.suggest SET... [--backbone B] [--size PX]

A SET is a folder of class folders, whose heaps have 15 pictures a class and whose test is the rest, or
HEAP,TEST. The first heap takes the pictures in name order, and the others at random. Picks come in rounds,
with a refit between them, as on the page. A class of which no picture was picked counts as wrong.
"""

import argparse
from pathlib import Path

import numpy as np

from fewshot_tf.classifier.encoder import Encoder
from fewshot_tf.classifier.examples import list_examples
from fewshot_tf.classifier.settings import AUTO
from fewshot_tf.classifier.source import DEFAULT_BACKBONE, choose_source
from fewshot_tf.evaluation.statistics import estimate
from fewshot_tf.labelling.guesses import Guesses, guess, suggestions
from fewshot_tf.labelling.heap import HeapPicture
from fewshot_tf.labelling.live_fit import fit_to

IN_HEAP, MOST_A_CLASS, LARGEST_ROUND, ROUNDS, ENOUGH = 15, 8, 27, 13, 0.9
Truth = dict[HeapPicture, str]


class Task:
    def __init__(self, encoder: Encoder, heap: Truth, test: Truth, head: str) -> None:
        self.encoder, self.heap, self.test, self.head = encoder, heap, test, head
        self.classes = len(set(heap.values()))
        self.round = min(self.classes, LARGEST_ROUND)
        self.counts = range(self.round, len(heap) + 1, self.round)[:ROUNDS]

    def fit(self, labelled: list[HeapPicture]) -> tuple[float, Guesses]:
        """The test accuracy in per cent, and the guesses for the heap."""
        examples = {picture: self.heap[picture] for picture in labelled}
        if len(set(examples.values())) < 2:
            return 100 * float(np.mean([label == examples[labelled[0]] for label in self.test.values()])), {}
        guesses = guess(fit_to(examples, self.encoder, self.head), [*self.heap, *self.test])
        return 100 * float(
            np.mean([guesses[one].label == label for one, label in self.test.items()])
        ), guesses

    def suggested(self) -> list[float]:
        labelled: list[HeapPicture] = []
        curve: list[float] = []
        guesses: Guesses = {}
        for _ in self.counts:
            rest = [picture for picture in self.heap if picture not in labelled]
            labelled += suggestions(rest, [picture.direction for picture in labelled], guesses, self.round)
            accuracy, guesses = self.fit(labelled)
            curve.append(accuracy)
        return curve

    def at_random(self, rng: np.random.Generator) -> list[float]:
        pictures = list(self.heap)
        order = [pictures[place] for place in rng.permutation(len(pictures))]
        return [self.fit(order[:count])[0] for count in self.counts]


def embedded(folder: str, encoder: Encoder) -> Truth:
    listed = list_examples(folder, None)
    features = encoder.embed_all([one.named for one in listed])
    return {
        HeapPicture(one.named.name, Path(one.named.name), str(number), str(number), row, direction): one.label
        for number, (one, row, direction) in enumerate(
            zip(listed, features, encoder.directions(features), strict=True)
        )
    }


def tasks(name: str, arguments: argparse.Namespace, rng: np.random.Generator) -> list[Task]:
    pictures = [one.named for one in list_examples(name.partition(",")[0], None)]
    encoder = Encoder.of(choose_source(arguments.backbone, size=arguments.size, pictures=pictures))
    truth, *test = (embedded(folder, encoder) for folder in name.split(","))
    if test:
        return [Task(encoder, truth, test[0], arguments.head)]
    classes, made = (
        [[one for one in truth if truth[one] == label] for label in sorted(set(truth.values()))],
        [],
    )
    for number in range(arguments.heaps):
        orders = [rng.permutation(len(own)) if number else range(len(own)) for own in classes]
        heap = {
            own[n]: truth[own[n]] for own, order in zip(classes, orders, strict=True) for n in order[:IN_HEAP]
        }
        made.append(
            Task(encoder, heap, {one: truth[one] for one in truth if one not in heap}, arguments.head)
        )
    return made


def labels_to_reach(goal: float, counts: range, curve: np.ndarray) -> str:
    """Between rounds, by a straight line."""
    best = np.maximum.accumulate([0, *curve])
    return f"{np.interp(goal, best, [0, *counts]):.0f}" if best[-1] >= goal else f"over {counts[-1]}"


def row(values: np.ndarray) -> str:
    return " ".join(f"{value:5.1f}" for value in values)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("sets", nargs="+", metavar="SET")
    parser.add_argument("--backbone", default=DEFAULT_BACKBONE)
    parser.add_argument("--size", type=int)
    parser.add_argument("--head", default=AUTO)
    parser.add_argument("--heaps", type=int, default=5, help="of each set")
    parser.add_argument("--draws", type=int, default=3, help="of random picks, from each heap")
    arguments, rng, curves = parser.parse_args(), np.random.default_rng(0), []
    for name in arguments.sets:
        own = tasks(name, arguments, rng)
        suggested = np.array([task.suggested() for task in own])
        random = np.array(
            [np.mean([task.at_random(rng) for _ in range(arguments.draws)], axis=0) for task in own]
        )
        whole, counts = float(np.mean([task.fit([*task.heap])[0] for task in own])), own[0].counts
        print(f"{name}: {own[0].classes} classes, {whole:.1f}% with all {len(own[0].heap)} labels")
        print(f"  {'labels':10}", " ".join(f"{count:5}" for count in counts), f" for {ENOUGH:.0%} of that")
        for title, curve in (("suggested", suggested.mean(axis=0)), ("random", random.mean(axis=0))):
            print(f"  {title:10}", row(curve), "", labels_to_reach(ENOUGH * whole, counts, curve), flush=True)
        if "," not in name and own[0].round == own[0].classes:
            at_once = [[task.fit(suggestions([*task.heap], [], {}, 2 * task.classes))[0]] for task in own]
            curves.append([np.c_[suggested[:, :MOST_A_CLASS], at_once], random[:, [*range(MOST_A_CLASS), 1]]])
    if curves:
        suggested, random = np.mean(curves, axis=0)
        print(
            f"Mean of {len(curves)} sets, at 1 to {MOST_A_CLASS} labels a class, and last at 2 picked at once"
        )
        print(
            f"  {'suggested':14}", row(suggested.mean(axis=0)), f"\n  {'random':14}", row(random.mean(axis=0))
        )
        print(f"  {'gain':14}", row((suggested - random).mean(axis=0)))
        print(
            f"  {'its 95% ±':14}", row(np.array([estimate(gains).ci95 for gains in (suggested - random).T]))
        )
        print(f"  {'first heap':14}", row(suggested[0]), f"\n  {'its random':14}", row(random[0]))


if __name__ == "__main__":
    main()
