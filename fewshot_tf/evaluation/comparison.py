"""Runs side by side: seeds pooled, and every difference with its own paired interval."""

import itertools
from collections import defaultdict
from typing import Any

import numpy as np

from fewshot_tf.evaluation.plan import OWN_METHOD
from fewshot_tf.evaluation.shared_episodes import Condition, Entry, SharedEpisodes
from fewshot_tf.evaluation.statistics import estimate, paired_difference, worst_tenth
from fewshot_tf.evaluation.tally import Tally, score
from fewshot_tf.runs.wording import episode_counts

EVALUATION_FORMAT = 1
Tallies = dict[Entry, Tally]


class Comparison:
    """Scores every entry in every condition."""

    def __init__(self, shared: SharedEpisodes) -> None:
        self.shared = shared
        self.groups = _pool_seeds(shared.entries)
        self.scores: list[tuple[Condition, Tallies]] = [(c, score(shared, c)) for c in shared.conditions]

    def summary(self) -> dict[str, Any]:
        """All figures as plain data. `accuracy` and `ci95` repeat the first result's."""
        shared = self.shared
        results = [self._result(name, *scored) for scored in self.scores for name in self.groups]
        pairs = list(itertools.combinations(self.groups, 2))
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
            "warnings": list(dict.fromkeys(text for c in shared.entries for text in shared.warnings(c))),
            "results": results,
            "differences": [self._difference(b, a, *scored) for scored in self.scores for a, b in pairs],
        }

    def _result(self, name: str, condition: Condition, tallies: Tallies) -> dict[str, Any]:
        members = self.groups[name]
        first, by_seed = members[0], self._by_seed(name, tallies)
        result = {
            "name": name,
            "runs": [str(member.origin.path) for member in members],
            **first.origin.facts,
            "head": None if first.head == OWN_METHOD else first.head,
            "transductive": first.transductive,
            "leaking": self.shared.is_leaking(first),
            "kept_steps": [step for member in members for step in member.origin.facts["kept_steps"]],
            **_described(condition),
            **estimate(self._per_episode(name, tallies)).as_json(),
            "worst_tenth": round(float(np.mean([worst_tenth(tallies[m].accuracy) for m in members])), 4),
            "seeds": {str(seed): round(accuracy, 4) for seed, accuracy in by_seed.items()},
            "seed_sd": round(float(np.std(list(by_seed.values()), ddof=1)), 4) if len(members) > 1 else None,
        }
        if condition.kind:
            result["agreement"] = estimate(np.mean([tallies[m].agreement for m in members], 0)).as_json(
                "mean"
            )
        return result

    def _difference(self, name: str, baseline: str, condition: Condition, tallies: Tallies) -> dict[str, Any]:
        own, other = (
            {m.origin.seed: tallies[m].per_episode for m in self.groups[n]} for n in (name, baseline)
        )
        paired = paired_difference(own, other)
        return {
            "name": name,
            "minus": baseline,
            **_described(condition),
            **paired,
            "clear": abs(paired["points"]) > max(paired["ci95"], paired["seed_ci95"] or 0),
            "same_setting": self.groups[name][0].transductive == self.groups[baseline][0].transductive,
        }

    def _per_episode(self, name: str, tallies: Tallies) -> np.ndarray:
        return np.mean([tallies[member].per_episode for member in self.groups[name]], axis=0)

    def _by_seed(self, name: str, tallies: Tallies) -> dict[int, float]:
        return {m.origin.seed: float(tallies[m].per_episode.mean()) for m in self.groups[name]}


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
    short = {_group_name(members, short=True): members for members in groups.values()}
    return short if len(short) == len(groups) else {_group_name(m, short=False): m for m in groups.values()}


def _group_name(members: list[Entry], short: bool) -> str:
    first, name = members[0], members[0].name
    if len(members) > 1:
        stem = _shared_start([member.name for member in members]).removesuffix("seed").rstrip("-_ ./")
        name = f"{(stem or first.origin.facts['method']) if short else name} ({len(members)} seeds)"
    return name if first.head == OWN_METHOD else f"{name} + {first.head}"


def _shared_start(names: list[str]) -> str:
    columns = itertools.takewhile(lambda letters: len(set(letters)) == 1, zip(*names, strict=False))
    return "".join(letters[0] for letters in columns)
