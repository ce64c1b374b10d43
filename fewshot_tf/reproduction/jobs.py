"""The runs behind the cells. A run's folder is named by its settings, so tables share what they can."""

import functools
import glob
import hashlib
import json
from dataclasses import dataclass
from pathlib import Path

from fewshot_tf.config.config import Config
from fewshot_tf.config.settings import FIELDS, PLAIN_DEFAULTS
from fewshot_tf.reproduction.budgets import PlannedCell
from fewshot_tf.reproduction.tables import config_without_data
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
        """The same on every machine."""
        settings = self.config.as_settings()
        changed = {name: value for name, value in settings.items() if value != PLAIN_DEFAULTS.get(name)}
        digest = hashlib.sha256(json.dumps(changed | {"data": self.benchmark}, sort_keys=True).encode())
        return f"{self._kind}-{digest.hexdigest()[:10]}"

    @property
    def _kind(self) -> str:
        return f"{self.benchmark}-{self.config.method}-{self.config.way}way-{self.config.shot}shot"

    @functools.cached_property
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
        settings |= {"mirror": False, "zooms": 0}
        return Job(self.benchmark, config_without_data(self.benchmark, settings))

    def folder(self, out: Path) -> RunFolder:
        """The folder with this job's name, or one that holds the same settings under another name."""
        parent = out / ("pretrained" if self == self.pretraining else "runs")
        if not (parent / self.name).exists():
            # A release that spells the settings otherwise has given the same job another digest.
            for file in sorted(parent.glob(f"{glob.escape(self._kind)}-*/config.json")):
                if self._is_in(RunFolder(file.parent), out):
                    return RunFolder(file.parent)
        return RunFolder(parent / self.name)

    def _is_in(self, folder: RunFolder, out: Path) -> bool:
        stored = folder.stored_config()
        wanted = self.placed(stored.sources[0], out)
        wanted = wanted.changed(tasks=wanted.tasks or stored.tasks)
        if (stored.method, stored.backbone) != (wanted.method, wanted.backbone):
            return False
        if self == self.pretraining:  # no meta-training follows, so its settings do not count
            return all(getattr(stored, name) == getattr(wanted, name) for name in _PRETRAINING)
        return stored.resumed_by(wanted) == wanted

    def placed(self, data: str, out: Path) -> Config:
        """The config to train, on this data and from the shared pre-training."""
        config = self.config.changed(data=data)
        start = self.pretraining
        if start is None or start == self:
            return config
        return config.changed(pretrain_steps=0, init=str(start.folder(out).path.resolve()))


def jobs_of(plan: PlannedCell) -> list[Job]:
    return [] if plan.skip else [Job(plan.benchmark, config) for config in plan.configs]
