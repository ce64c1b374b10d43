"""Commands in real processes that are forked from one which has imported TensorFlow, and computed nothing."""

import contextlib
import ctypes
import multiprocessing
import os
import runpy
import sys
import tempfile
from pathlib import Path

from tests.economy import empty_exports, small_centre_sample

CONTEXT = multiprocessing.get_context("forkserver")
CONTEXT.set_forkserver_preload(["fewshot_tf", "fewshot_tf.training.testing"])


class Fork:
    """`python -m MODULE ...`, with as much of `subprocess.Popen` as the tests use."""

    def __init__(self, module, arguments, environment, namespaces, folder):
        self._outputs = [Path(tempfile.mkstemp(dir=folder)[1]) for _ in ("stdout", "stderr")]
        self._process = CONTEXT.Process(
            target=_run, args=(module, arguments, environment, namespaces, self._outputs)
        )
        self._process.start()

    @property
    def returncode(self):
        return self._process.exitcode

    def poll(self):
        return self.returncode

    def send_signal(self, number):
        os.kill(self._process.pid, number)

    def kill(self):
        self._process.kill()

    def wait(self, timeout=None):
        self._process.join(timeout)

    def communicate(self, timeout=None):
        self.wait(timeout)
        return tuple(path.read_text() for path in self._outputs)


@contextlib.contextmanager
def forking(namespaces=()):
    """Yield a function that starts a module; whatever still runs at the end is killed."""
    started = []
    with tempfile.TemporaryDirectory() as folder:

        def start(module, *arguments, **environment):
            inherited = {
                key: value for key, value in os.environ.items() if not key.lower().endswith("_proxy")
            }
            started.append(Fork(module, [*map(str, arguments)], inherited | environment, namespaces, folder))
            return started[-1]

        try:
            yield start
        finally:
            for process in started:
                process.kill()
                process.wait()


def _run(module, arguments, environment, namespaces, outputs):
    for namespace in namespaces:
        if ctypes.CDLL(None).setns(os.open(namespace, os.O_RDONLY), 0):
            raise OSError(f"Could not enter {namespace}.")
    for descriptor, path in enumerate(outputs, 1):
        os.dup2(os.open(path, os.O_WRONLY), descriptor)
    os.environ.clear()
    os.environ.update(environment)
    multiprocessing.set_start_method(None, force=True)
    sys.argv = [module, *arguments]
    with small_centre_sample(), empty_exports():
        runpy.run_module(module, run_name="__main__", alter_sys=True)
