"""This process's place among the workers that `TF_CONFIG` lists."""

import json
import os
from typing import NamedTuple

from pipelines.errors import UserError

EXAMPLE = '{"cluster": {"worker": ["host1:2222", "host2:2222"]}, "task": {"type": "worker", "index": 0}}'


class Cluster(NamedTuple):
    workers: int = 1
    is_chief: bool = True
    """Only the chief validates, tests and writes."""


def read_cluster() -> Cluster:
    try:
        content = json.loads(os.environ.get("TF_CONFIG") or "{}")
        if not (jobs := content.get("cluster")):
            return Cluster()
        job, index = content["task"]["type"], int(content["task"]["index"])
        if not (set(jobs) <= {"chief", "worker"} and 0 <= index < len(jobs[job])):
            raise ValueError("its task is not one of its workers, or it has other jobs")
    except (ValueError, KeyError, TypeError, AttributeError) as error:
        raise UserError(
            f"TF_CONFIG cannot be used ({error}). Unset it, or write it like {EXAMPLE}."
        ) from error
    return Cluster(
        sum(map(len, jobs.values())), (job, index) == ("chief" if "chief" in jobs else "worker", 0)
    )
