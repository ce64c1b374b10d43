"""Running one function over many jobs on every core."""

import multiprocessing
import os
import signal
import sys
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ProcessPoolExecutor
from concurrent.futures.process import BrokenProcessPool
from contextlib import contextmanager
from typing import Any, TypeVar

from pipelines.errors import UserError

Job = TypeVar("Job")
Result = TypeVar("Result")


def usable_cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


@contextmanager
def results_of(work: Callable[[Job], Result], jobs: Sequence[Job]) -> Iterator[Iterator[Result]]:
    """The results in the jobs' order. No worker outlives the block, or this process."""
    count = min(usable_cores(), len(jobs))
    if count <= 1 or multiprocessing.current_process().daemon:
        yield map(work, jobs)
        return
    # Forked workers start at once and do not run the caller's script again; macOS cannot fork safely.
    context = (
        multiprocessing.get_context("fork")
        if sys.platform == "linux"
        else multiprocessing.get_context("spawn")
    )
    stop = context.RawValue("b", 0)
    with ProcessPoolExecutor(count, context, _watch_parent, (os.getpid(), stop)) as pool:
        try:
            futures = [pool.submit(work, job) for job in jobs]
            yield (future.result() for future in futures)
        except BrokenProcessPool as error:
            raise UserError(
                "A process that reads pictures was killed, most likely for lack of memory. "
                "Free some, or shrink the largest pictures, then run the command again."
            ) from error
        except BaseException:
            stop.value = 1
            raise


def _watch_parent(parent: int, stop: Any) -> None:
    def watch() -> None:
        while os.getppid() == parent and not stop.value:
            time.sleep(0.1)
        os._exit(1)

    signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl-C is the parent's to handle
    signal.signal(signal.SIGTERM, signal.SIG_DFL)
    threading.Thread(target=watch, daemon=True).start()
