"""Methods by name. A method is a function that returns `FewShotModel`'s arguments, the backbone aside."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

Parts = dict[str, Any]


@dataclass(frozen=True)
class Method:
    """A function, with what a `Config` must know of it before TensorFlow is imported."""

    parts: Callable[[], Parts]
    settings: dict[str, Any]
    """What its parts amount to as settings, and any others that it insists on. Only the user's win."""
    schedule: dict[str, Any] = field(default_factory=dict)
    """How it usually trains. A backbone's own rates win."""
    many_shots: dict[str, Any] = field(default_factory=dict)
    """Settings that change with more than one shot."""
    trains_as_tested: bool = False
    """It does not train on the wider episodes that a benchmark's defaults have."""


METHODS: dict[str, Method] = {}


def register(
    name: str,
    schedule: dict[str, Any] | None = None,
    many_shots: dict[str, Any] | None = None,
    trains_as_tested: bool = False,
    **settings: Any,
) -> Callable[[Callable[[], Parts]], Callable[[], Parts]]:
    """List a function under `method=name`. A test holds the settings to the parts that it returns."""

    def listed(function: Callable[[], Parts]) -> Callable[[], Parts]:
        METHODS[name] = Method(function, settings, schedule or {}, many_shots or {}, trains_as_tested)
        return function

    return listed
