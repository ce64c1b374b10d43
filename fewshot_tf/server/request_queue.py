"""Running requests, in batches where they wait together. A request's fault is never another's."""

import re
import threading
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

import numpy as np

from fewshot_tf.server.rest_json import Tensors
from pipelines.errors import UserError

if TYPE_CHECKING:
    from fewshot_tf.server.loaded_version import LoadedVersion

WORKERS, BATCH_PICTURES = 2, 16
NAMED_PICTURE = re.compile(r"pictures\[(\d+)]")


@dataclass(eq=False)
class _Job:
    version: "LoadedVersion"
    signature: str
    inputs: Tensors
    answer: Future[Tensors] = field(default_factory=Future)

    @property
    def pictures(self) -> int:
        """Zero for an episode, which runs alone and so is never padded."""
        return len(self.inputs.get("pictures", ()))


class RequestQueue:
    def __init__(self) -> None:
        self._waiting: list[_Job] = []
        self._lock, self._workers = threading.Lock(), ThreadPoolExecutor(WORKERS)

    def submit(self, version: "LoadedVersion", signature: str, inputs: Tensors) -> Future[Tensors]:
        job = _Job(version, signature, inputs)
        with self._lock:
            self._waiting.append(job)
        self._workers.submit(lambda: _answer(self._next_batch()))
        return job.answer

    def _next_batch(self) -> list[_Job]:
        """The oldest request with those that can join it; none if earlier batches took them all."""
        with self._lock:
            batch = self._waiting[:1]
            for job in self._waiting[1:]:
                is_alike = (job.version, job.signature) == (batch[0].version, batch[0].signature)
                counts = [one.pictures for one in [*batch, job]]
                if is_alike and all(counts) and sum(counts) <= BATCH_PICTURES:
                    batch.append(job)
            self._waiting = [job for job in self._waiting if job not in batch]
        return [job for job in batch if job.answer.set_running_or_notify_cancel()]


def _answer(batch: list[_Job]) -> None:
    if not batch:
        return
    first = batch[0]
    inputs = {name: np.concatenate([job.inputs[name] for job in batch]) for name in first.inputs}
    ends = np.cumsum([job.pictures for job in batch])
    try:
        outputs = first.version.run(first.signature, inputs)
    except Exception as error:
        if len(batch) == 1:  # a new error, since a traceback would hold the request and the version
            kind = UserError if isinstance(error, UserError) else RuntimeError
            return first.answer.set_exception(kind(str(error)))
        named = NAMED_PICTURE.match(str(error))
    else:
        parts = {name: np.split(values, ends[:-1]) for name, values in outputs.items()}
        for place, job in enumerate(batch):
            job.answer.set_result({name: rows[place] for name, rows in parts.items()})
        return
    # The request whose picture was named goes alone, or else half of them do. Decoding is all that is redone.
    suspects = [batch[np.searchsorted(ends, int(named[1]), "right")]] if named else batch[: len(batch) // 2]
    _answer(suspects)
    _answer([job for job in batch if job not in suspects])
