"""Keeping TensorFlow's notes about itself off the screen. Set TF_CPP_MIN_LOG_LEVEL=0 to see them."""

import contextlib
import logging
import os
import sys
from collections.abc import Iterator
from importlib.machinery import ModuleSpec, PathFinder, SourceFileLoader
from types import ModuleType

STDERR = 2


def quieten_tensorflow() -> None:
    if os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "3") == "3" and "tensorflow" not in sys.modules:
        logging.getLogger("tensorflow").addFilter(lambda record: record.levelno >= logging.ERROR)
        sys.meta_path.insert(0, _Finder())


@contextlib.contextmanager
def libraries_silenced() -> Iterator[None]:
    """Drop all that is written to stderr, by C++ too."""
    screen = os.dup(STDERR)
    if os.environ.get("TF_CPP_MIN_LOG_LEVEL") == "3":
        with open(os.devnull, "w") as nowhere:
            os.dup2(nowhere.fileno(), STDERR)
    try:
        yield
    finally:
        os.dup2(screen, STDERR)
        os.close(screen)


class _Finder:
    def find_spec(self, name: str, *_: object) -> ModuleSpec | None:
        spec = PathFinder.find_spec(name) if name == "tensorflow" else None
        if spec and spec.origin:
            spec.loader = _QuietLoader(name, spec.origin)
        return spec


class _QuietLoader(SourceFileLoader):
    """oneDNN's note is written while TensorFlow loads, and no log level or setting silences it."""

    def exec_module(self, module: ModuleType) -> None:
        with libraries_silenced():
            super().exec_module(module)
