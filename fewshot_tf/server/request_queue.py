"""Running requests, in batches where they wait together. A request's fault is never another's."""

import threading
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass, field

import numpy as np

from fewshot_tf.server.loaded_version import LoadedVersion, Tensors
from pipelines.errors import UserError

WORKERS = 2
BATCH_PICTURES = 16


@dataclass(eq=False)
class _Job:
    version: LoadedVersion
    signature: str
    inputs: Tensors
    answer: Future[Tensors] = field(default_factory=Future)

    @property
    def picture_count(self) -> int:
        """Zero for an episode, which runs alone and so is never padded."""
        return len(self.inputs.get("pictures", ()))

    def can_join(self, batch: list["_Job"]) -> bool:
        is_alike = self.version is batch[0].version and self.signature == batch[0].signature
        counts = [job.picture_count for job in [*batch, self]]
        return is_alike and all(counts) and sum(counts) <= BATCH_PICTURES


class RequestQueue:
    def __init__(self) -> None:
        self._waiting: list[_Job] = []
        self._lock = threading.Lock()
        self._workers = ThreadPoolExecutor(WORKERS)

    def submit(self, version: LoadedVersion, signature: str, inputs: Tensors) -> Future[Tensors]:
        job = _Job(version, signature, inputs)
        with self._lock:
            self._waiting.append(job)
        self._workers.submit(self._answer_next_batch)
        return job.answer

    def _answer_next_batch(self) -> None:
        """The oldest request, with those that can join it. Earlier batches may have taken them all."""
        with self._lock:
            batch = self._waiting[:1]
            for job in self._waiting[1:]:
                if job.can_join(batch):
                    batch.append(job)
            self._waiting = [job for job in self._waiting if job not in batch]
        batch = [job for job in batch if job.answer.set_running_or_notify_cancel()]
        if len(batch) > 1 and _answer_together(batch):
            return
        for job in batch:
            _answer_alone(job)


def _answer_together(batch: list[_Job]) -> bool:
    """Returns whether it succeeded. A bad picture shows before any is embedded, so a failure is cheap."""
    pictures = np.concatenate([job.inputs["pictures"] for job in batch])
    try:
        outputs = batch[0].version.run(batch[0].signature, {"pictures": pictures})
    except Exception:
        return False
    start = 0
    for job in batch:
        end = start + job.picture_count
        job.answer.set_result({name: rows[start:end] for name, rows in outputs.items()})
        start = end
    return True


def _answer_alone(job: _Job) -> None:
    try:
        job.answer.set_result(job.version.run(job.signature, job.inputs))
    except Exception as error:
        # A new error, since the traceback of this one would keep the request and the version in memory.
        kind = UserError if isinstance(error, UserError) else RuntimeError
        job.answer.set_exception(kind(str(error)))
