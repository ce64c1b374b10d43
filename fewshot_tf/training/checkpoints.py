"""Checkpoints: plain arrays and a JSON record in one `.npz`, whose checksums show damage."""

import dataclasses
import json
import zipfile
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from fewshot_tf.methods.learner import Learner
from pipelines.progress import log
from pipelines.storage import check_format, replacing

CHECKPOINT_FORMAT = 1
KEPT = 2


@dataclass
class Progress:
    """How far a phase has come. `history` holds each validation's step and figures."""

    step: int = 0
    seconds: float = 0.0
    history: list[dict[str, Any]] = field(default_factory=list)

    @property
    def best(self) -> dict[str, Any]:
        """The best validation; of equals, the earliest, so that training must earn its place."""
        return max(self.history, key=lambda entry: entry["accuracy"])


class Checkpoints:
    """One phase's newest checkpoints."""

    def __init__(self, folder: Path, phase: str) -> None:
        self.folder, self.phase = folder, phase

    def save(self, learner: Learner, best: dict[str, np.ndarray], progress: Progress) -> None:
        arrays: dict[str, Any] = {
            "record": json.dumps({"format": CHECKPOINT_FORMAT, **dataclasses.asdict(progress)}),
            **{f"weights/{name}": value for name, value in learner.snapshot().items()},
            **{f"best/{name}": value for name, value in best.items()},
            **{f"optimizer/{n}": variable.numpy() for n, variable in enumerate(learner.optimizer_variables)},
        }
        with replacing(self.folder / f"{self.phase}-{progress.step:010d}.npz") as partial:
            np.savez(partial, **arrays)
        for old in self._newest_first()[KEPT:]:
            old.unlink()

    def resume(self, learner: Learner) -> tuple[dict[str, np.ndarray], Progress] | None:
        """Put the newest sound checkpoint into the learner; return its best weights and progress."""
        for path in self._newest_first():
            try:
                with path.open("rb") as file:
                    arrays = dict(np.load(file))
                record = json.loads(str(arrays["record"]))
            except (ValueError, EOFError, KeyError, NotImplementedError, zipfile.BadZipFile):
                log.warning("%s is damaged; going back to the checkpoint before it.", path)
                path.rename(path.with_suffix(".damaged"))
                continue
            check_format(path, record.pop("format"), CHECKPOINT_FORMAT)
            names = learner.named_weights()
            learner.restore({name: arrays[f"weights/{name}"] for name in names})
            for number, variable in enumerate(learner.optimizer_variables):
                variable.assign(arrays[f"optimizer/{number}"])
            return {name: arrays[f"best/{name}"] for name in names}, Progress(**record)
        return None

    def _newest_first(self) -> list[Path]:
        return sorted(self.folder.glob(f"{self.phase}-*.npz"), reverse=True)
