"""Giving memory back to the system after a model has been loaded, converted or dropped."""

import ctypes
import gc
import sys


def return_free_memory() -> None:
    """Graphs are cycles; and glibc keeps what a thread has freed, so each copy of a model would add up."""
    gc.collect()
    if sys.platform == "linux":
        getattr(ctypes.CDLL(None), "malloc_trim", int)(0)
