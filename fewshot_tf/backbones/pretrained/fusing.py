"""Steps of a transformer that another runtime has a single, faster operation for."""

import contextlib
import contextvars
import functools
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import tensorflow as tf


class FusableStep(NamedTuple):
    name: str
    arguments: tuple[Any, ...]


_noted = contextvars.ContextVar[dict[str, FusableStep] | None]("noted", default=None)


def fusable(function: Callable[..., tf.Tensor]) -> Callable[..., tf.Tensor]:
    """Mark a function as such a step. It computes as before."""

    @functools.wraps(function)
    def noting(*arguments: Any) -> tf.Tensor:
        result = function(*arguments)
        steps = _noted.get()
        if steps is not None:
            steps[result.name] = FusableStep(function.__name__, arguments)
        return result

    return noting


@contextlib.contextmanager
def noting_fusable_steps() -> Iterator[dict[str, FusableStep]]:
    """Collect the steps that are traced inside, by the names of the tensors that they return."""
    steps: dict[str, FusableStep] = {}
    token = _noted.set(steps)
    try:
        yield steps
    finally:
        _noted.reset(token)
