"""Heads on features from anywhere, with no run: every class of the file is a test class."""

from pathlib import Path
from typing import Any

import numpy as np

from fewshot_tf.config.config import Config
from fewshot_tf.evaluation import scoring
from fewshot_tf.evaluation.plan import OWN_METHOD, Plan
from fewshot_tf.evaluation.shared_episodes import Entry, Origin, SharedEpisodes
from fewshot_tf.heads import HEADS, head_class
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
        self.source_name = file.name
        self._warnings = []
        if centre is None:
            centre = np.zeros(self.item_size)
            centred_heads = [name for name in names if HEADS[name].frozen]
            if centred_heads:
                self._warnings.append(
                    f"{file} has no array 'centre', the training classes' mean feature, so "
                    f"{centred_heads[0]} takes the features as centred already."
                )
        facts: dict[str, Any] = {"method": None, "backbone": file.name, "budget": None, "kept_steps": []}
        origin = Origin(file, seed=0, settings=(), facts=facts)
        self.entries = []
        for name in dict.fromkeys(names):
            head = head_class(name)()
            predict = scoring.centred_predictor(head, centre)
            self.entries.append(Entry(file.stem, origin, name, head.transductive, predict, arrays))

    def is_leaking(self, entry: Entry) -> bool:
        return False

    def warnings(self, entry: Entry) -> list[str]:
        return self._warnings
