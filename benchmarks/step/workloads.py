"""What every contestant trains on, and how it takes turns with the others."""

import sys
import time
from typing import Any

from fewshot_tf.config.config import Config, make_config

_PAIR = {"method": "melr", "size": 84, "ink": False, "train_way": 5, "train_query": 15, "augment": "flip"}
# Stated here, so that the work stays the same when a default changes.
_PAIR |= {
    "pooling": "own",
    "consistency_temperature": 16,
    "pretrain_optimizer": "adam",
    "pretrain_batch": 128,
}
WORKLOADS: dict[str, dict[str, Any]] = {
    "melr": _PAIR,
    "resnet12": {**_PAIR, "backbone": "resnet12", "train_query": 3},
    "pretraining": {**_PAIR, "pretrain_augment": "strong"},
}
ENDLESS, MATMUL_SIDE = range(10**6), 2048
# After a pause the input's buffer is full, which would flatter the first steps.
UNTIMED_STEPS = 2


def workload_config(workload: str, data: str, **settings: Any) -> Config:
    return make_config(**WORKLOADS[workload], data=data, tasks=1, **settings)


class Turns:
    """Call it after each step. It reports a turn's step times on stdout, then waits on stdin for the next."""

    def __init__(self) -> None:
        self.ends: list[float] = []
        self.wanted = 1

    def __call__(self, *_: object, **__: object) -> None:
        self.ends.append(time.perf_counter())
        if len(self.ends) == UNTIMED_STEPS + self.wanted:
            print((self.ends[-1] - self.ends[UNTIMED_STEPS - 1]) / self.wanted, flush=True)
            self.ends, self.wanted = [], int(sys.stdin.readline() or sys.exit())
