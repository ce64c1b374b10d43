"""Whether `calibrate`'s bound holds, over random divisions of a test set.

    python -m benchmarks.calibration EXAMPLES TEST [--backbone B] [--size N] [--precision P]

A classifier is fitted to EXAMPLES and answers TEST once. Each division calibrates on half of the test's
groups, and counts the mistakes among the answers that it accepts of the other half.
"""

import argparse
from contextlib import suppress

import numpy as np

from fewshot_tf import Classifier, UserError
from fewshot_tf.classifier import (
    DEFAULT_BACKBONE,
    DEFAULT_STRICTNESS,
    Decision,
    list_examples,
    score_pictures,
)
from fewshot_tf.classifier.head.calibration import rule_for_max_error
from fewshot_tf.classifier.head.review import Sample

DIVISIONS = 200
BOUNDS = (0.1, 0.05, 0.01)


def part_of(sample: Sample, rows: np.ndarray) -> Sample:
    decision = Decision(*[None if column is None else column[rows] for column in sample.decision])
    return sample._replace(decision=decision, truth=sample.truth[rows], groups=sample.groups[rows])


def print_table(sample: Sample, least_familiarity: float) -> None:
    groups = np.unique(sample.groups)
    print(f"{len(sample.truth):,} pictures in {len(groups):,} groups, {1 - sample.wrong.mean():.1%} right")
    print("bound  proven in  held on the other half  held on all  accepted  wrong among those")
    for bound in BOUNDS:
        random = np.random.default_rng(0)
        proven = broken_on_half = broken_on_all = accepted = wrong = tested = 0
        for _ in range(DIVISIONS):
            calibrates = np.isin(sample.groups, random.permutation(groups)[: len(groups) // 2])
            tested += int(np.sum(~calibrates))
            with suppress(UserError):  # it cannot be proven, so nothing is accepted
                rule = rule_for_max_error(part_of(sample, calibrates), bound, least_familiarity)
                is_accepted = ~rule.needed(sample.decision)
                mistakes = sample.wrong[is_accepted & ~calibrates]
                proven += 1
                broken_on_half += mistakes.sum() > bound * len(mistakes)
                broken_on_all += sample.wrong[is_accepted].mean() > bound
                accepted += len(mistakes)
                wrong += mistakes.sum()
        held = f"{1 - broken_on_half / DIVISIONS:22.1%}  {1 - broken_on_all / DIVISIONS:11.1%}"
        print(f"{bound:5.0%}  {proven:9}  {held}  {accepted / tested:8.1%}  {wrong / max(accepted, 1):17.2%}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("examples")
    parser.add_argument("test")
    parser.add_argument("--backbone", default=DEFAULT_BACKBONE)
    parser.add_argument("--size", type=int)
    parser.add_argument("--precision", default="auto")
    arguments = parser.parse_args()
    classifier = Classifier.fit(
        arguments.examples,
        backbone=arguments.backbone,
        size=arguments.size,
        precision=arguments.precision,
        tiles=1,
    )
    scores = score_pictures(classifier, list_examples(arguments.test))
    print_table(scores.sample(), classifier.head.threshold(DEFAULT_STRICTNESS))


if __name__ == "__main__":
    main()
