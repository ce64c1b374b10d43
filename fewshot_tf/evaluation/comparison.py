"""Runs side by side: seeds pooled, and every difference with its own paired interval."""

import itertools
from collections import defaultdict
from typing import Any

import numpy as np

from fewshot_tf.evaluation.plan import OWN_METHOD
from fewshot_tf.evaluation.shared_episodes import Condition, Entry, SharedEpisodes
from fewshot_tf.evaluation.statistics import estimate, paired_difference, worst_tenth
from fewshot_tf.runs.wording import episode_counts
from pipelines.episode import Draw
from pipelines.progress import progress_bar

EVALUATION_FORMAT = 1


class Tally:
    """One entry's scores in one condition, in per cent.

    They are gathered batch by batch, as a few numbers for each episode and picture, so memory stays flat.
    """

    def __init__(self, episodes: int, pictures: int) -> None:
        self.accuracy = np.zeros((episodes, 2), np.float32)
        """By support set; where an episode has one, it stands twice."""
        self.agreement = np.zeros(episodes, np.float32)
        """The share of queries to which both support sets give the same label."""
        self.as_query = np.zeros((2, pictures))
        """How often each picture was a query, and the sum of its accuracies."""
        self.as_support = np.zeros((2, pictures))
        """How often each picture was a shot, and the sum of the accuracies of its class's queries."""
        self._filled = 0

    def add(self, draw: Draw, predicted: np.ndarray) -> None:
        hits = 100.0 * (predicted == draw.query_labels)  # [tasks, views, queries]
        rows = slice(self._filled, self._filled + len(hits))
        self._filled = rows.stop
        self.accuracy[rows] = hits.mean(axis=-1)
        self.agreement[rows] = 100 * (predicted[:, 0] == predicted[:, -1]).mean(axis=-1)
        _count(self.as_query, draw.query.ravel(), hits.ravel())

        same_class = draw.support_labels[..., None] == draw.query_labels[..., None, :]
        class_queries = same_class.sum(axis=-1)  # [tasks, views, supports]
        class_hits = (same_class * hits[..., None, :]).sum(axis=-1)
        was_asked = class_queries > 0
        _count(self.as_support, draw.support[was_asked], class_hits[was_asked] / class_queries[was_asked])

    @property
    def per_episode(self) -> np.ndarray:
        return self.accuracy.mean(axis=1, dtype=np.float64)


Tallies = dict[Entry, Tally]


class Comparison:
    """Scores every entry in every condition."""

    def __init__(self, shared: SharedEpisodes) -> None:
        self.shared = shared
        self.groups = _pool_seeds(shared.entries)
        self.scores = [(condition, self._score(condition)) for condition in shared.conditions]

    def summary(self) -> dict[str, Any]:
        """All figures as plain data. `accuracy` and `ci95` repeat the first result's."""
        shared = self.shared
        results = []
        differences = []
        for condition, tallies in self.scores:
            for name in self.groups:
                results.append(self._result(name, condition, tallies))
            for baseline, name in itertools.combinations(self.groups, 2):
                differences.append(self._difference(name, baseline, condition, tallies))
        warnings = [warning for entry in shared.entries for warning in shared.warnings(entry)]
        return {
            "format": EVALUATION_FORMAT,
            **{key: results[0][key] for key in ("accuracy", "ci95", "transductive")},
            "episodes": shared.episodes,
            **episode_counts(shared.shape, shared.plan.protocol),
            "data": shared.records.benchmark,
            "split": "listed" if shared.listed else shared.plan.split,
            "protocol": "listed" if shared.listed else shared.plan.protocol,
            "seed": shared.seed,
            "leaking": any(result["leaking"] for result in results),
            "warnings": list(dict.fromkeys(warnings)),
            "results": results,
            "differences": differences,
        }

    def _score(self, condition: Condition) -> Tallies:
        shared = self.shared
        tallies = {entry: Tally(shared.episodes, len(shared.records)) for entry in shared.entries}
        with progress_bar(f"Scoring {condition.kind}".strip(), shared.episodes, "episode") as bar:
            for draw in shared.batches(condition):
                for entry, tally in tallies.items():
                    tally.add(draw, entry.labels(draw))
                bar.update(len(draw.classes))
        return tallies

    def _result(self, name: str, condition: Condition, tallies: Tallies) -> dict[str, Any]:
        members = self.groups[name]
        first = members[0]
        by_seed = self._accuracies_by_seed(name, tallies)
        seed_means = {seed: float(accuracies.mean()) for seed, accuracies in by_seed.items()}
        seed_deviation = None
        if len(members) > 1:
            seed_deviation = round(float(np.std(list(seed_means.values()), ddof=1)), 4)
        worst_tenths = [worst_tenth(tallies[member].accuracy) for member in members]
        result = {
            "name": name,
            "source": self.shared.source_name,
            "classes": len(self.shared.classes),
            "runs": [str(member.origin.path) for member in members],
            **first.origin.facts,
            "head": None if first.head == OWN_METHOD else first.head,
            "transductive": first.transductive,
            "leaking": self.shared.is_leaking(first),
            "kept_steps": [step for member in members for step in member.origin.facts["kept_steps"]],
            **_described(condition),
            **estimate(np.mean(list(by_seed.values()), axis=0)).as_json(),
            "worst_tenth": round(float(np.mean(worst_tenths)), 4),
            "seeds": {str(seed): round(mean, 4) for seed, mean in seed_means.items()},
            "seed_sd": seed_deviation,
        }
        if condition.kind:
            agreement = np.mean([tallies[member].agreement for member in members], axis=0)
            result["agreement"] = estimate(agreement).as_json("mean")
        return result

    def _difference(self, name: str, baseline: str, condition: Condition, tallies: Tallies) -> dict[str, Any]:
        paired = paired_difference(
            self._accuracies_by_seed(name, tallies), self._accuracies_by_seed(baseline, tallies)
        )
        return {
            "name": name,
            "minus": baseline,
            "source": self.shared.source_name,
            **_described(condition),
            **paired,
            "clear": abs(paired["points"]) > max(paired["ci95"], paired["seed_ci95"] or 0),
            "same_setting": self.groups[name][0].transductive == self.groups[baseline][0].transductive,
        }

    def _accuracies_by_seed(self, name: str, tallies: Tallies) -> dict[int, np.ndarray]:
        return {member.origin.seed: tallies[member].per_episode for member in self.groups[name]}


def joined_summary(summaries: list[dict[str, Any]]) -> dict[str, Any]:
    """The summaries of several sources as one. The figures at its top are the first source's."""
    warnings = [warning for summary in summaries for warning in summary["warnings"]]
    return summaries[0] | {
        "leaking": any(summary["leaking"] for summary in summaries),
        "warnings": list(dict.fromkeys(warnings)),
        "results": [result for summary in summaries for result in summary["results"]],
        "differences": [difference for summary in summaries for difference in summary["differences"]],
    }


def _count(totals: np.ndarray, numbers: np.ndarray, scores: np.ndarray) -> None:
    originals = numbers % totals.shape[1]  # an occluded picture counts as its original
    np.add.at(totals[0], originals, 1.0)
    np.add.at(totals[1], originals, scores)


def _described(condition: Condition) -> dict[str, Any]:
    return {"poor_kind": condition.kind, "poor_share": round(condition.share, 4)} if condition.kind else {}


def _pool_seeds(entries: list[Entry]) -> dict[str, list[Entry]]:
    """Groups whose runs differ only in seed, by name. A seed that stands twice starts another group."""
    groups: dict[tuple, list[Entry]] = defaultdict(list)
    for entry in entries:
        for repeat in itertools.count():
            members = groups[entry.origin.settings, entry.head, repeat]
            if all(member.origin.seed != entry.origin.seed for member in members):
                members.append(entry)
                break
    by_short_name = {_group_name(members, short=True): members for members in groups.values()}
    if len(by_short_name) == len(groups):
        return by_short_name
    return {_group_name(members, short=False): members for members in groups.values()}


def _group_name(members: list[Entry], short: bool) -> str:
    """A short name is what the runs' names share, as "melr" for melr-seed0 and melr-seed1."""
    first = members[0]
    name = first.name
    if len(members) > 1:
        if short:
            shared_start = _shared_start([member.name for member in members])
            name = shared_start.removesuffix("seed").rstrip("-_ ./") or first.origin.facts["method"]
        name = f"{name} ({len(members)} seeds)"
    return name if first.head == OWN_METHOD else f"{name} + {first.head}"


def _shared_start(names: list[str]) -> str:
    start = names[0]
    while not all(name.startswith(start) for name in names):
        start = start[:-1]
    return start
