"""Training one point. A trial is an ordinary run that stops short of its test."""

import dataclasses
import gc
import math
import shutil
from dataclasses import dataclass
from typing import Any

import keras
import numpy as np

from fewshot_tf.config.config import Config
from fewshot_tf.evaluation.statistics import estimate
from fewshot_tf.runs.folder import RunFolder
from fewshot_tf.training.phase import Diverged
from fewshot_tf.training.samplers import make_samplers
from fewshot_tf.training.trainer import Trainer
from pipelines.progress import log
from pipelines.records import Records
from pipelines.storage import read_versioned_json, replacing, write_json
from tuning.search import HYPERBAND_PARTS, RESULTS_FORMAT, Search
from tuning.space import Point


@dataclass(frozen=True)
class Outcome:
    point: Point
    steps: int
    is_full: bool
    """It had all the steps of its schedule."""
    best_step: int = 0
    accuracies: list[float] = dataclasses.field(default_factory=list)
    """On each validation episode, at the best step. Empty if it diverged."""

    @property
    def accuracy(self) -> float | None:
        return float(np.mean(self.accuracies)) if self.accuracies else None


class Trials:
    def __init__(self, search: Search, records: Records) -> None:
        self.search, self.records = search, records

    def pretrain(self) -> None:
        """Once for all trials: of several workers, the first does it while the others wait."""
        with self.search.start.claimed(wait=True):
            self._trainer(self.search.base, self.search.start).pretrain()

    def outcome(self, values: dict[str, Any]) -> Outcome:
        """The outcome for a Keras Tuner trial's values, trained now unless it is stored."""
        point = {dimension.name: dimension.rounded(values[dimension.name]) for dimension in self.search.space}
        config, folder = self.search.config(point), self.search.trial_folder(point)
        steps = math.ceil(config.steps * values.get("tuner/epochs", HYPERBAND_PARTS) / HYPERBAND_PARTS)
        file = folder.path / f"validation-{steps}.json"
        with folder.claimed(wait=True):
            if not file.exists():
                outcome = self._train(Outcome(point, steps, steps == config.steps), config, folder)
                write_json(file, {"format": RESULTS_FORMAT, "outcome": dataclasses.asdict(outcome)})
                keras.backend.clear_session()
                gc.collect()
        return Outcome(**read_versioned_json(file, RESULTS_FORMAT)["outcome"])

    def _train(self, planned: Outcome, config: Config, folder: RunFolder) -> Outcome:
        trainer = self._trainer(config, folder)
        for checkpoint in sorted(self.search.start.checkpoints.glob("pretrain-*.npz"))[-1:]:
            with replacing(folder.checkpoints / checkpoint.name) as partial:
                shutil.copyfile(checkpoint, partial)
        trainer.pretrain()
        described = ", ".join(f"{name} = {value}" for name, value in planned.point.items())
        try:
            best_step = trainer.meta_train(planned.steps).best["step"]
        except Diverged:
            log.warning("Trial %s diverged; the search goes on.", described)
            return planned
        accuracies = trainer.validator.episode_accuracies()
        log.info("Trial %s, %d steps: validation %s%%", described, planned.steps, estimate(accuracies))
        return dataclasses.replace(planned, best_step=best_step, accuracies=accuracies.round(4).tolist())

    def _trainer(self, config: Config, folder: RunFolder) -> Trainer:
        config = folder.resumable(config)
        return Trainer(config, self.records, make_samplers(config, self.records), folder)
