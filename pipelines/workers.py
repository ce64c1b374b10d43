"""Running one function over many jobs on every core."""

import multiprocessing
import os
import signal
import sys
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Executor, ProcessPoolExecutor, ThreadPoolExecutor
from concurrent.futures.process import BrokenProcessPool
from contextlib import contextmanager
from typing import Any, TypeVar

from pipelines import decoding_memory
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
    method = multiprocessing.get_start_method(allow_none=True) or (
        "fork" if sys.platform == "linux" else "spawn"
    )
    context = multiprocessing.get_context(method)
    # A process that is not forked runs the caller's script again, and would wait for the locks that it holds.
    with _processes(count, context) if context.get_start_method() == "fork" else _threads(count) as pool:
        futures = [pool.submit(work, job) for job in jobs]
        yield (future.result() for future in futures)


@contextmanager
def _threads(count: int) -> Iterator[Executor]:
    """Pillow decodes and resizes without the interpreter's lock."""
    pool = ThreadPoolExecutor(count)
    try:
        yield pool
    finally:
        pool.shutdown(cancel_futures=True)


@contextmanager
def _processes(count: int, context: Any) -> Iterator[Executor]:
    stop = context.RawValue("b", 0)
    with ProcessPoolExecutor(
        count, context, _start_worker, (os.getpid(), stop, decoding_memory.MemoryBudget(context))
    ) as pool:
        try:
            yield pool
        except BrokenProcessPool as error:
            raise UserError(
                "A process that reads pictures was killed, most likely for lack of memory. "
                "Free some, or shrink the largest pictures, then run the command again."
            ) from error
        except BaseException:
            stop.value = 1
            raise


def _start_worker(parent: int, stop: Any, budget: decoding_memory.MemoryBudget) -> None:
    def watch_parent() -> None:
        while os.getppid() == parent and not stop.value:
            time.sleep(0.1)
        os._exit(1)

    decoding_memory.budget = budget
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl-C is the parent's to handle
    signal.signal(signal.SIGTERM, signal.SIG_DFL)
    threading.Thread(target=watch_parent, daemon=True).start()
