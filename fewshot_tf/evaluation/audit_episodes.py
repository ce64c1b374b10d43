"""Checks that rerun a method's test episodes, changed in ways that an honest method does not mind."""

import dataclasses
from collections.abc import Callable, Iterator

import numpy as np

from fewshot_tf.evaluation import scoring
from fewshot_tf.evaluation.dirichlet import DirichletQueries
from fewshot_tf.evaluation.findings import STANDARD_ERRORS, Check, clearly_above
from fewshot_tf.evaluation.statistics import estimate
from pipelines import randomness
from pipelines.episode import Draw, Table
from pipelines.sampler import Sampler

EPISODES_ALONE = 50
# Rounding can flip a near tie when the batch changes, so this many predictions, in per cent, may move.
TOLERATED_FLIPS = 0.2
# Any method that uses the queries loses a little to unequal counts. Losing this much is living on them.
TOLERATED_IMBALANCE_POINTS = 5.0


class EpisodeAudit:
    def __init__(self, predict: scoring.Predict, table: Table, sampler: Sampler, episodes: int) -> None:
        self.predict = predict
        self.table = table
        self.sampler = sampler
        self.episodes = episodes
        self.batch = scoring.batch_for(table, sampler)
        self.hits = np.concatenate([self._hits(draw) for draw in self.draws()])
        """Whether each query of the unchanged episodes was right: `[episodes, queries]`."""
        self.accuracies = 100 * self.hits.mean(axis=1)

    def draws(self) -> Iterator[Draw]:
        return self.sampler.batches(self.episodes, self.batch)

    def shuffled_queries(self) -> Check:
        def shuffled(draw: Draw, keys: np.ndarray) -> Draw:
            return draw.with_queries(randomness.permutation(keys[:, None], draw.query.shape[-1]))

        return self._must_hold("queries shuffled", shuffled, "the order of the queries")

    def renamed_classes(self) -> Check:
        def renamed(draw: Draw, keys: np.ndarray) -> Draw:
            names = randomness.permutation(keys[:, None], self.sampler.shape.way)
            support_labels = np.take_along_axis(names, np.maximum(draw.support_labels, 0), axis=-1)
            return draw._replace(
                support_labels=np.where(draw.support_labels < 0, -1, support_labels),
                query_labels=np.take_along_axis(names, draw.query_labels, axis=-1),
            )

        return self._must_hold("classes renamed", renamed, "which number a class is given")

    def random_pictures(self) -> Check:
        pool = self.sampler.pool
        by_class = [start + np.arange(count) for start, count in zip(pool.starts, pool.counts, strict=True)]
        numbers = np.concatenate(by_class)

        def meaningless(draw: Draw, keys: np.ndarray) -> Draw:
            supports = draw.support.shape[-1]
            chosen = numbers[randomness.choose(keys[:, None], len(numbers), supports + draw.query.shape[-1])]
            return draw._replace(support=chosen[..., :supports], query=chosen[..., supports:])

        scores = self._changed("random pictures", meaningless)
        chance = 100 / self.sampler.shape.way
        leak = clearly_above(scores - chance, 0)
        verdict = (
            f"over {STANDARD_ERRORS} standard errors above chance: labels can be told without the pictures"
            if leak
            else "no better than chance"
        )
        figure = f"{estimate(scores)}% (chance {chance:.1f}%)"
        status = "leak" if leak else "pass"
        return Check("random pictures", status, figure, verdict, estimate(scores).as_json())

    def queries_alone(self, transductive: bool, fixed_size: bool) -> Check:
        name = "each query alone"
        if transductive and fixed_size:
            return Check(name, "skipped", "", "the method is transductive and takes one episode size")
        flips = []
        for draw in self.sampler.batches(min(EPISODES_ALONE, self.episodes), self.batch):
            together = scoring.predicted_labels(self.predict, self.table, draw)
            for slot in range(draw.query.shape[-1]):
                alone = draw.with_queries(np.full((len(draw.classes), 1, 1), slot))
                predicted = scoring.predicted_labels(self.predict, self.table, alone)
                flips.append((predicted[:, 0, 0] != together[:, 0, slot]).ravel())
        changed = 100 * float(np.concatenate(flips).mean())
        if changed <= TOLERATED_FLIPS:
            status, verdict = "pass", "a prediction does not depend on the other queries"
        elif transductive:
            status, verdict = "pass", "the method declares itself transductive; compare it only with such"
        else:
            status, verdict = "leak", "the method is called inductive, but reads the other queries"
        return Check(name, status, f"{changed:.2f}% of predictions change", verdict, {"changed": changed})

    def unequal_queries(self) -> Check:
        # Shuffled on both sides, so that a leak through order is not blamed on the counts.
        sampler = dataclasses.replace(self.sampler, class_order=False)
        even = self._accuracies(DirichletQueries(sampler, even=True).batches(self.episodes, self.batch))
        uneven = self._accuracies(DirichletQueries(sampler).batches(self.episodes, self.batch))
        if clearly_above(even - uneven, TOLERATED_IMBALANCE_POINTS):
            status, verdict = "leak", "the method lives on knowing that every class has equally many queries"
        elif clearly_above(even - uneven, 0):
            status, verdict = "note", "the method gains a little from equal query counts"
        else:
            status, verdict = "pass", "the accuracy does not depend on equal query counts"
        return _paired_check("unequal query counts", status, uneven, even, verdict)

    def _must_hold(self, name: str, change: Callable[[Draw, np.ndarray], Draw], cause: str) -> Check:
        scores = self._changed(name, change)
        leak = clearly_above(self.accuracies - scores, TOLERATED_FLIPS)
        verdict = f"the accuracy {'depends' if leak else 'does not depend'} on {cause}"
        return _paired_check(name, "leak" if leak else "pass", scores, self.accuracies, verdict)

    def _changed(self, name: str, change: Callable[[Draw, np.ndarray], Draw]) -> np.ndarray:
        """Each episode's accuracy after `change`, which gets episodes and a random key for each."""
        keys = randomness.fold(self.sampler.keys(0, self.episodes), name)
        batches = zip(self.draws(), range(0, self.episodes, self.batch), strict=True)
        changed = (change(draw, keys[first : first + self.batch]) for draw, first in batches)
        return self._accuracies(changed)

    def _accuracies(self, draws: Iterator[Draw]) -> np.ndarray:
        return scoring.accuracies(self.predict, self.table, draws)

    def _hits(self, draw: Draw) -> np.ndarray:
        return (scoring.predicted_labels(self.predict, self.table, draw) == draw.query_labels)[:, 0]


def _paired_check(name: str, status: str, scores: np.ndarray, before: np.ndarray, verdict: str) -> Check:
    change = estimate(scores - before)
    figure = f"{estimate(scores)}% ({change.mean:+.2f} ± {change.ci95:.2f} points)"
    values = {**estimate(scores).as_json(), "change": round(change.mean, 4)}
    return Check(name, status, figure, verdict, values)
