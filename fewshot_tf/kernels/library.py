"""Compiling the kernels for this processor, once, and saying where they may be used."""

import contextlib
import contextvars
import functools
import hashlib
import os
import shlex
import subprocess
import tempfile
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
    """The library's file, from the cache or compiled now.

    Loading a truncated library kills the process. So each file is named by its content's digest, and one
    that does not match its name is never returned.
    """
    folder, recipe = cache_folder("kernels"), _recipe_digest()
    for file in folder.glob(f"{recipe}-*.so"):
        if file.name == f"{recipe}-{_digest(file.read_bytes())}.so":
            return file
        log.info("%s is damaged.", file)
    log.info("Compiling the convolutions for this processor, once.")
    flags = [
        *tf.sysconfig.get_compile_flags(),
        *tf.sysconfig.get_link_flags(),
        "-shared",
        "-fPIC",
        "-pthread",
    ]
    with tempfile.TemporaryDirectory() as scratch:
        output = Path(scratch, "kernels.so")
        _run_compiler(str(SOURCES / "operations.cc"), *flags, "-o", str(output))
        content = output.read_bytes()
    file = folder / f"{recipe}-{_digest(content)}.so"
    with replacing(file) as partial:
        partial.write_bytes(content)
    return file


def _recipe_digest() -> str:
    """Of all that decides what the compiler writes. Machines of several kinds may share a cache."""
    # The compiler's own macros name its version and the processor's features.
    macros = sorted(_run_compiler("-dM", "-E", "-xc++", os.devnull).splitlines())
    sources = [path.read_text("utf-8") for path in sorted([*SOURCES.glob("*.h"), *SOURCES.glob("*.cc")])]
    return _digest("".join([*OPTIONS, *macros, *sources, tf.__version__]).encode())


def _run_compiler(*arguments: str) -> str:
    command = [*shlex.split(os.environ.get("CXX", "c++")), *OPTIONS, *arguments]
    return subprocess.run(command, check=True, capture_output=True, text=True).stdout


def _digest(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()[:24]
