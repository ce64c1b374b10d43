"""Keeping TensorFlow's notes about itself off the screen. Set TF_CPP_MIN_LOG_LEVEL=0 to see them."""

import contextlib
import logging
import os
import sys
from collections.abc import Iterator

STDERR = 2


def quieten_tensorflow() -> None:
    """It leaves the note on oneDNN, which TensorFlow writes before it reads any setting."""
    os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "3")
    if _is_quiet() and "tensorflow" not in sys.modules:
        logging.getLogger("tensorflow").addFilter(lambda record: record.levelno >= logging.ERROR)


@contextlib.contextmanager
def libraries_silenced() -> Iterator[None]:
    """Drop all that is written to stderr, by C++ too. The converters write pages there, at no log level."""
    screen = os.dup(STDERR)
    if _is_quiet():
        with open(os.devnull, "w") as nowhere:
            os.dup2(nowhere.fileno(), STDERR)
    try:
        yield
    finally:
        os.dup2(screen, STDERR)
        os.close(screen)


def _is_quiet() -> bool:
    return os.environ.get("TF_CPP_MIN_LOG_LEVEL") == "3"
