"""Compiling the kernels for this processor, once, and saying where they may be used."""

import contextlib
import contextvars
import functools
import hashlib
import os
import shlex
import subprocess
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import tensorflow as tf

from pipelines.errors import UserError
from pipelines.progress import log
from pipelines.storage import cache_folder, replacing

SOURCES = Path(__file__).parent
# Without signed zeros, the transforms' additions of nothing can be dropped.
OPTIONS = (
    "-std=c++17",
    "-O2",
    "-march=native",
    "-ffp-contract=fast",
    "-fno-signed-zeros",
    "-ftree-vectorize",
)

_allowed = contextvars.ContextVar("allowed", default=False)


@contextlib.contextmanager
def own_kernels(allowed: bool = True) -> Iterator[None]:
    """Let what is traced inside use them. They have first derivatives only, and none by the pictures."""
    token = _allowed.set(allowed)
    try:
        yield
    finally:
        _allowed.reset(token)


def are_allowed() -> bool:
    return _allowed.get()


def are_available() -> bool:
    is_wanted = os.environ.get("FEWSHOT_TF_KERNELS") != "0" and not tf.config.get_visible_devices("GPU")
    return is_wanted and library() is not None


@functools.cache
def library() -> Any:
    """The operations, or None if they cannot be had here."""
    try:
        return tf.load_op_library(str(_compiled()))
    except (OSError, subprocess.CalledProcessError, UserError, tf.errors.OpError) as error:
        reason = (getattr(error, "stderr", "") or str(error)).strip().partition("\n")[0]
        log.info("Convolutions are several times faster with a C++ compiler, such as g++ (%s).", reason)
        return None


def _compiled() -> Path:
    def compiler(*arguments: str) -> str:
        command = [*shlex.split(os.environ.get("CXX", "c++")), *OPTIONS, *arguments]
        return subprocess.run(command, check=True, capture_output=True, text=True).stdout

    # The compiler's own macros name its version and the processor's features; machines may share a cache.
    macros = compiler("-dM", "-E", "-xc++", os.devnull)
    sources = [path.read_text("utf-8") for path in sorted([*SOURCES.glob("*.h"), *SOURCES.glob("*.cc")])]
    digest = hashlib.sha256(
        "".join([*OPTIONS, *sorted(macros.splitlines()), *sources, tf.__version__]).encode()
    )
    path = cache_folder("kernels") / f"{digest.hexdigest()[:24]}.so"
    if not path.exists():
        log.info("Compiling the convolutions for this processor, once.")
        flags = [
            *tf.sysconfig.get_compile_flags(),
            *tf.sysconfig.get_link_flags(),
            "-shared",
            "-fPIC",
            "-pthread",
        ]
        with replacing(path) as partial:
            compiler(str(SOURCES / "operations.cc"), *flags, "-o", str(partial))
    return path
