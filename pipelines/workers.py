"""Running one function over many jobs on every core."""

import os
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from multiprocessing.pool import ThreadPool
from typing import TypeVar

Job = TypeVar("Job")
Result = TypeVar("Result")


def usable_cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


@contextmanager
def results_of(work: Callable[[Job], Result], jobs: Sequence[Job]) -> Iterator[Iterator[Result]]:
    """The results in the jobs' order. Threads do, since Pillow decodes without the interpreter's lock."""
    with ThreadPool(usable_cores()) as pool:  # which, unlike an executor, lets Ctrl-C end a command at once
        yield pool.imap(work, jobs)
