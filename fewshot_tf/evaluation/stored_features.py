"""Heads on features from anywhere, with no run: every class of the file is a test class."""

from pathlib import Path

import numpy as np

from fewshot_tf.evaluation import scoring
from fewshot_tf.evaluation.plan import OWN_METHOD, Plan
from fewshot_tf.evaluation.shared_episodes import Entry, Origin, SharedEpisodes
from fewshot_tf.heads import HEADS, head_class
from fewshot_tf.runs.config import Config
from pipelines.arrays import read_features
from pipelines.errors import UserError


class FeatureEpisodes(SharedEpisodes):
    def __init__(self, file: Path, plan: Plan) -> None:
        if plan.data or plan.split != "test" or plan.protocol == "poor-shots":
            raise UserError("`features` has no pictures and no splits. Drop `data`, `split` and poor shots.")
        names = ["prototypes" if name == OWN_METHOD else name for name in plan.heads]
        arrays, centre = read_features(file)
        self._settle(plan, arrays, Config(), class_order=False)
        self.item_size = arrays.items.shape[1]
        self.conditions = self._conditions()
        self._warnings = []
        if centre is None:
            centre = np.zeros(self.item_size)
            if centred := [name for name in names if HEADS[name].frozen]:
                self._warnings.append(
                    f"{file} has no array 'centre', the training classes' mean feature, so {centred[0]} "
                    "takes the features as centred already."
                )
        origin = Origin(
            file, 0, (), {"method": None, "backbone": file.name, "budget": None, "kept_steps": []}
        )
        heads = {name: head_class(name)() for name in names}
        self.entries = [
            Entry(file.stem, origin, name, head.transductive, scoring.centred_predictor(head, centre), arrays)
            for name, head in heads.items()
        ]

    def is_leaking(self, entry: Entry) -> bool:
        return False

    def warnings(self, entry: Entry) -> list[str]:
        return self._warnings
