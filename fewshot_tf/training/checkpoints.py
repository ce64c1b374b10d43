"""Checkpoints: plain arrays and a JSON record in one `.npz`, whose checksums show damage."""

import dataclasses
import json
import zipfile
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from fewshot_tf.evaluation.features import weights_digest
from fewshot_tf.methods.learner import Learner
from fewshot_tf.methods.migrations import with_todays_weight_names
from pipelines.errors import UserError
from pipelines.progress import log
from pipelines.storage import check_format, replacing

CHECKPOINT_FORMAT = 2
KEPT = 2

Weights = dict[str, np.ndarray]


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
    """One phase's newest checkpoints.

    A checkpoint leaves out what the learner has anyway when the phase begins: a backbone that is frozen, and
    before the first step, any backbone and the optimisers' state. It holds that backbone's digest instead.
    """

    def __init__(self, folder: Path, phase: str) -> None:
        self.folder = folder
        self.phase = phase

    def save(self, learner: Learner, best: Weights, progress: Progress) -> None:
        record = {"format": CHECKPOINT_FORMAT, **dataclasses.asdict(progress)}
        left_out = set()
        if progress.step == 0 or not learner.backbone.trainable:
            record["backbone_digest"] = weights_digest(learner.backbone)
            left_out = {id(weight) for weight in learner.backbone.weights}
        arrays: dict[str, Any] = {"record": json.dumps(record)}
        for name, weight in learner.named_weights().items():
            if id(weight) not in left_out:
                arrays[f"weights/{name}"] = weight.numpy()
                arrays[f"best/{name}"] = best[name]
        if progress.step > 0:
            for number, variable in enumerate(learner.optimizer_variables):
                arrays[f"optimizer/{number}"] = variable.numpy()
        with replacing(self.folder / f"{self.phase}-{progress.step:010d}.npz") as partial:
            np.savez(partial, **arrays)
        for old in self._newest_first()[KEPT:]:
            old.unlink()

    def resume(self, learner: Learner) -> tuple[Weights, Progress] | None:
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
            version = record.pop("format")
            check_format(path, version, CHECKPOINT_FORMAT)
            weights, best = _group(arrays, "weights/"), _group(arrays, "best/")
            if version == 1:
                weights = with_todays_weight_names(weights, learner.parts())
                best = with_todays_weight_names(best, learner.parts())
            backbone_digest = record.pop("backbone_digest", None)
            progress = Progress(**record)
            at_start = learner.snapshot() if backbone_digest else {}
            if backbone_digest and backbone_digest != weights_digest(learner.backbone):
                if progress.step == 0:
                    return None  # no training is lost
                raise UserError(
                    f"{path} was trained on a frozen backbone with other weights than this run now starts "
                    "from. Restore those weights, or choose another `out`."
                )
            learner.restore(at_start | weights)
            if progress.step > 0:
                for number, variable in enumerate(learner.optimizer_variables):
                    variable.assign(arrays[f"optimizer/{number}"])
            return at_start | best, progress
        return None

    def _newest_first(self) -> list[Path]:
        return sorted(self.folder.glob(f"{self.phase}-*.npz"), reverse=True)


def _group(arrays: Weights, prefix: str) -> Weights:
    return {name.removeprefix(prefix): array for name, array in arrays.items() if name.startswith(prefix)}
