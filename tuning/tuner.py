"""Running a search under Keras Tuner: alone, as its chief, or as one of its workers."""

import os
import time
from contextlib import nullcontext
from typing import Any

import keras_tuner as kt

from pipelines.progress import log
from pipelines.records import Records
from tuning.conclusion import conclude
from tuning.oracles import OBJECTIVE, make_oracle
from tuning.search import Search
from tuning.trials import Trials

POLL_SECONDS = 0.1


class EpisodicTuner(kt.engine.base_tuner.BaseTuner):
    def __init__(self, search: Search, trials: Trials) -> None:
        super().__init__(make_oracle(search), directory=search.folder, project_name=".")
        self._trials, self._chance = trials, 100 / search.base.way

    def run_trial(self, trial: Any) -> dict[str, float]:
        try:
            outcome = self._trials.outcome(trial.hyperparameters.values)
        except Exception as error:  # Keras Tuner would blame the point for a full disk, and go on
            raise kt.errors.FatalError from error
        # A diverged trial scores chance: a failed one would hold up Hyperband's promotions.
        return {OBJECTIVE: self._chance if outcome.accuracy is None else outcome.accuracy}

    def pre_create_trial(self) -> None:
        time.sleep(POLL_SECONDS)  # an idle worker asks again and again

    def save(self) -> None:
        """The oracle stores itself, and the tuner has no state."""


def run_search(search: Search, records: Records) -> dict[str, Any] | None:
    """Run or continue the search. Returns its results, or None in a worker."""
    has_chief = "KERASTUNER_ORACLE_IP" in os.environ
    is_worker = has_chief and "chief" not in os.environ["KERASTUNER_TUNER_ID"]
    with nullcontext() if is_worker else search.claimed():
        trials = Trials(search, records)
        trials.pretrain()
        tuner = EpisodicTuner(search, trials)
        if has_chief:
            log.info("Waiting for the chief." if is_worker else "The chief is waiting for workers to report.")
        try:
            tuner.search()
        except kt.errors.FatalError as fatal:
            raise fatal.__cause__ or fatal from None
        if is_worker:
            return None
        return conclude(
            search, [trials.outcome(t.hyperparameters.values) for t in tuner.oracle.trials.values()]
        )
