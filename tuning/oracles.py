"""Keras Tuner's oracles, made to survive a kill at any moment."""

import math
from pathlib import Path
from typing import Any

import keras_tuner as kt
import numpy as np

from pipelines.storage import read_versioned_json, write_json
from tuning.search import DEFAULT_TRIALS, HYPERBAND_FACTOR, HYPERBAND_PARTS, SEARCH_FORMAT, Search
from tuning.space import Dimension

OBJECTIVE = "accuracy"
MOST_REDRAWS = 1000


class DurableOracle(kt.Oracle):
    """Keeps its whole state in one file that is replaced in one step. Keras Tuner overwrites several."""

    def attach(self, file: Path) -> None:
        """Take up the stored state, if any. Trials that were running are handed out again first."""
        self.file, self.verbose, self._max_collisions = file, 0, MOST_REDRAWS
        if not file.exists():
            return
        stored = read_versioned_json(file, SEARCH_FORMAT)
        for state in stored["trials"]:
            trial = kt.engine.trial.Trial.from_state(state)
            if trial.status == "RUNNING":
                trial = kt.engine.trial.Trial(trial.hyperparameters, trial.trial_id)
            self.trials[trial.trial_id] = trial
        running = [number for number, trial in reversed(self.trials.items()) if trial.status == "RUNNING"]
        self.set_state(stored["oracle"] | {"ongoing_trials": {}, "retry_queue": running})

    def save(self) -> None:
        trials = [trial.get_state() for trial in self.trials.values()]
        write_json(self.file, {"format": SEARCH_FORMAT, "oracle": self.get_state(), "trials": trials})

    def _save_trial(self, trial: Any) -> None:
        """`save` covers it."""


class GridOracle(DurableOracle):
    """The next point follows from the number of trials. Keras Tuner's own grid loses its place."""

    def populate_space(self, trial_id: str) -> dict[str, Any]:
        space = self.hyperparameters.space
        sizes = [len(parameter.values) for parameter in space]
        if len(self.trials) >= math.prod(sizes):
            return {"status": "STOPPED"}
        places = np.unravel_index(len(self.trials), sizes)
        return {
            "status": "RUNNING",
            "values": {p.name: p.values[n] for p, n in zip(space, places, strict=True)},
        }


class RandomOracle(DurableOracle, kt.oracles.RandomSearchOracle):
    pass


class BayesianOracle(DurableOracle, kt.oracles.BayesianOptimizationOracle):
    def populate_space(self, trial_id: str) -> dict[str, Any]:
        self._random_state = np.random.RandomState([self.seed, len(self.trials)])  # it is not stored
        proposal = super().populate_space(trial_id)
        if not proposal["values"] or self._duplicate(proposal["values"]):
            return self._random_populate_space()
        return proposal


class HyperbandOracle(DurableOracle, kt.oracles.HyperbandOracle):
    def set_state(self, state: dict[str, Any]) -> None:
        sweeps = max(self.hyperband_iterations, state["hyperband_iterations"])
        super().set_state(state | {"hyperband_iterations": sweeps})


def make_oracle(search: Search) -> DurableOracle:
    parameters = kt.HyperParameters()
    for dimension in search.space:
        _declare(parameters, dimension)
    options = {
        "objective": kt.Objective(OBJECTIVE, "max"),
        "hyperparameters": parameters,
        "seed": search.base.seed + 1,  # Keras Tuner takes 0 for "any"
    }
    oracle: DurableOracle
    if search.strategy == "hyperband":
        rungs = {"max_epochs": HYPERBAND_PARTS, "factor": HYPERBAND_FACTOR}
        oracle = HyperbandOracle(hyperband_iterations=search.sweeps or 1, **rungs, **options)
    elif search.strategy == "grid":
        oracle = GridOracle(max_trials=search.trials, **options)
    else:
        kind = RandomOracle if search.strategy == "random" else BayesianOracle
        oracle = kind(max_trials=search.trials or DEFAULT_TRIALS, **options)
    oracle.attach(search.folder / "oracle.json")
    return oracle


def _declare(parameters: kt.HyperParameters, dimension: Dimension) -> None:
    if dimension.scale == "list":
        parameters.Choice(dimension.name, list(dimension.values))
    else:
        declare = parameters.Int if isinstance(dimension.values[0], int) else parameters.Float
        declare(dimension.name, *dimension.values, sampling=dimension.scale)
