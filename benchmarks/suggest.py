"""Accuracy after labelling `suggest`'s picks, against random picks from the same heap.

    python -m benchmarks.suggest SET... [--backbone B] [--size PX]

A SET is a folder of class folders, whose heaps have 15 pictures a class and whose test is the rest, or
HEAP,TEST. The first heap takes the pictures in name order, and the others at random. Picks come in rounds,
with a refit between them, as on the page. A class of which no picture was picked counts as wrong.
"""

import argparse
from pathlib import Path

import numpy as np

from fewshot_tf.classifier import AUTO, DEFAULT_BACKBONE, Encoder, FitOptions, choose_source, list_examples
from fewshot_tf.evaluation.statistics import estimate
from fewshot_tf.labelling.guesses import Guesses, guess, suggestions
from fewshot_tf.labelling.heap import HeapPicture
from fewshot_tf.labelling.labels import Label
from fewshot_tf.labelling.live_fit import fit_embedded

IN_HEAP = 15
MOST_A_CLASS = 8
LARGEST_ROUND = 27
ROUNDS = 13
ENOUGH = 0.9
Truth = dict[HeapPicture, str]


class Task:
    def __init__(self, encoder: Encoder, heap: Truth, test: Truth, head: str) -> None:
        self.encoder = encoder
        self.heap = heap
        self.test = test
        self.head = head
        self.classes = len(set(heap.values()))
        self.round = min(self.classes, LARGEST_ROUND)
        self.counts = range(self.round, len(heap) + 1, self.round)[:ROUNDS]

    def fit(self, labelled: list[HeapPicture]) -> tuple[float, Guesses]:
        """The test accuracy in per cent, and the guesses for the heap."""
        examples = {picture: Label(self.heap[picture]) for picture in labelled}
        if len(set(examples.values())) < 2:
            return 100 * float(np.mean([label == self.heap[labelled[0]] for label in self.test.values()])), {}
        guesses = guess(fit_embedded(examples, self.encoder, FitOptions(self.head)), [*self.heap, *self.test])
        are_right = [guesses[picture].label == label for picture, label in self.test.items()]
        return 100 * float(np.mean(are_right)), guesses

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
    features = encoder.embed_all([labelled.picture for labelled in listed])
    directions = encoder.directions(features)
    truth = {}
    for number, labelled in enumerate(listed):
        name = labelled.picture.name
        picture = HeapPicture(name, Path(name), id=str(number), pixel_digest=str(number))
        picture.features = features[number]
        picture.direction = directions[number]
        truth[picture] = labelled.label
    return truth


def tasks(name: str, arguments: argparse.Namespace, rng: np.random.Generator) -> list[Task]:
    pictures = [labelled.picture for labelled in list_examples(name.partition(",")[0], None)]
    encoder = Encoder.of(choose_source(arguments.backbone, size=arguments.size, pictures=pictures))
    truth, *test = (embedded(folder, encoder) for folder in name.split(","))
    if test:
        return [Task(encoder, truth, test[0], arguments.head)]
    classes = [
        [picture for picture in truth if truth[picture] == label] for label in sorted(set(truth.values()))
    ]
    made = []
    for number in range(arguments.heaps):
        heap: Truth = {}
        for members in classes:
            order = rng.permutation(len(members)) if number else np.arange(len(members))
            heap |= {members[place]: truth[members[place]] for place in order[:IN_HEAP]}
        rest = {picture: label for picture, label in truth.items() if picture not in heap}
        made.append(Task(encoder, heap, rest, arguments.head))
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
    arguments = parser.parse_args()
    rng = np.random.default_rng(0)
    curves = []
    for name in arguments.sets:
        heaps = tasks(name, arguments, rng)
        suggested = np.array([task.suggested() for task in heaps])
        random = np.array(
            [np.mean([task.at_random(rng) for _ in range(arguments.draws)], axis=0) for task in heaps]
        )
        whole = float(np.mean([task.fit([*task.heap])[0] for task in heaps]))
        counts = heaps[0].counts
        print(f"{name}: {heaps[0].classes} classes, {whole:.1f}% with all {len(heaps[0].heap)} labels")
        print(f"  {'labels':10}", " ".join(f"{count:5}" for count in counts), f" for {ENOUGH:.0%} of that")
        for title, curve in (("suggested", suggested.mean(axis=0)), ("random", random.mean(axis=0))):
            print(f"  {title:10}", row(curve), "", labels_to_reach(ENOUGH * whole, counts, curve), flush=True)
        if "," not in name and heaps[0].round == heaps[0].classes:
            at_once = [[task.fit(suggestions([*task.heap], [], {}, 2 * task.classes))[0]] for task in heaps]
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
