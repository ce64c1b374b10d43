"""Real processes for tests: waiting on them, and giving them a network of their own."""

import contextlib
import os
import subprocess
import sys
import time

import pytest

from tests.forks import forking

# Brings up the loopback interface (SIOCSIFFLAGS), then holds the namespace until its input closes.
HOLDER = """
import fcntl, socket, struct, sys
fcntl.ioctl(socket.socket(), 0x8914, struct.pack("16sH22x", b"lo", 1))
print(flush=True)
sys.stdin.read()
"""


def wait_until(condition, *processes, seconds=240):
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline, "it never happened"
        for process in processes:
            assert process.poll() is None, process.communicate()
        time.sleep(0.02)


@contextlib.contextmanager
def starting(prefix=()):
    """Yield a function that starts `python -m MODULE ...`; whatever still runs at the end is killed."""
    started = []

    def start(name, *arguments, is_module=True, **environment):
        command = [*prefix, *([sys.executable, "-m"] if is_module else []), name, *map(str, arguments)]
        pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
        inherited = {name: value for name, value in os.environ.items() if not name.lower().endswith("_proxy")}
        started.append(subprocess.Popen(command, env=inherited | environment, **pipes))
        return started[-1]

    try:
        yield start
    finally:
        for process in started:
            process.kill()
            process.wait()


@contextlib.contextmanager
def private_network():
    """Yield the id of a process whose network is loopback alone, and the flags that enter it."""
    user = [] if os.geteuid() == 0 else ["--user"]
    command = ["unshare", "--net", *(["--map-root-user"] if user else []), sys.executable, "-c", HOLDER]
    try:
        holder = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE)
    except FileNotFoundError:
        pytest.skip("needs Linux's unshare, to keep workers off the network")
    with holder:
        if not holder.stdout.readline():
            pytest.skip("needs permission to make a network namespace")
        yield holder.pid, [*user, "--net"]


@contextlib.contextmanager
def starting_in_private_network():
    with (
        private_network() as (holder, flags),
        starting(["nsenter", f"--target={holder}", "--preserve-credentials", *flags]) as start,
    ):
        yield start


@contextlib.contextmanager
def forking_in_private_network():
    """TensorFlow's workers listen on every interface, so they get a network with loopback alone."""
    with (
        private_network() as (holder, flags),
        forking([f"/proc/{holder}/ns/{flag.lstrip('-')}" for flag in flags]) as start,
    ):
        yield start


def finished(process, code=0):
    out, err = process.communicate(timeout=400)
    assert process.returncode == code and "Traceback" not in err, err
    return out, err
