"""The runs behind the cells. A run's folder is named by its settings, so tables share what they can."""

import dataclasses
import hashlib
import json
from dataclasses import dataclass
from pathlib import Path

from fewshot_tf.reproduction.budgets import PlannedCell
from fewshot_tf.reproduction.tables import config_without_data
from fewshot_tf.runs.config import Config
from fewshot_tf.runs.defaults import FIELDS
from fewshot_tf.runs.folder import RunFolder

# All that decides a pre-trained backbone. The seed is not among them: a cell's seeds start from one.
_PRETRAINING = (
    *("backbone", "size", "crop", "ink", "pooling", "split_seed", "skip_unreadable", "init"),
    *(name for name in FIELDS if name.startswith("pretrain_")),
)
PRETRAINING_VALIDATION_EPISODES = 200


@dataclass(frozen=True)
class Job:
    benchmark: str
    config: Config
    """Whole, with its pre-training, and without the data's place."""

    @property
    def name(self) -> str:
        """The same on every machine, and when a later release adds a setting."""
        config = self.config
        changed = {name: v for name, field in FIELDS.items() if (v := getattr(config, name)) != field.default}
        digest = hashlib.sha256(json.dumps(changed | {"data": self.benchmark}, sort_keys=True).encode())
        return f"{self.benchmark}-{config.method}-{config.way}way-{config.shot}shot-{digest.hexdigest()[:10]}"

    @property
    def pretraining(self) -> "Job | None":
        """The run that it starts from: pre-training alone, validated on 5-way 1-shot episodes."""
        if not self.config.pretrain_steps:
            return None
        settings = {name: getattr(self.config, name) for name in _PRETRAINING}
        settings["pretrain_validate_every"] = (
            self.config.pretrain_validate_every or self.config.validate_every
        )
        settings["pooling"] = self.config.pretrain_pooling
        settings |= {"method": "protonet", "steps": 0, "validation_episodes": PRETRAINING_VALIDATION_EPISODES}
        return Job(self.benchmark, config_without_data(self.benchmark, settings))

    def folder(self, out: Path) -> RunFolder:
        return RunFolder(out / ("pretrained" if self == self.pretraining else "runs") / self.name)

    def placed(self, data: str, out: Path) -> Config:
        """The config to train, on this data and from the shared pre-training."""
        config = dataclasses.replace(self.config, data=data)
        if (start := self.pretraining) in (None, self):
            return config
        return dataclasses.replace(config, pretrain_steps=0, init=str(start.folder(out).path.resolve()))


def jobs_of(plan: PlannedCell) -> list[Job]:
    return [] if plan.skip else [Job(plan.benchmark, config) for config in plan.configs]
