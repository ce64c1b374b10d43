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
        jobs = content.get("cluster")
        if not jobs:
            return Cluster()
        job, index = content["task"]["type"], int(content["task"]["index"])
        if not (set(jobs) <= {"chief", "worker"} and 0 <= index < len(jobs[job])):
            raise ValueError("its task is not one of its workers, or it has other jobs")
    except (ValueError, KeyError, TypeError, AttributeError) as error:
        raise UserError(
            f"TF_CONFIG cannot be used ({error}). Unset it, or write it like {EXAMPLE}."
        ) from error
    leading_job = "chief" if "chief" in jobs else "worker"
    workers = sum(len(addresses) for addresses in jobs.values())
    return Cluster(workers, is_chief=job == leading_job and index == 0)
