"""A user's functions, named as `pkg.module:function`."""

import importlib
import re
from collections.abc import Callable
from types import ModuleType
from typing import Any

from pipelines.errors import UserError


def names_function(name: str) -> bool:
    return bool(re.fullmatch(r"\w+(\.\w+)*:\w+", name))


def import_module(name: str) -> ModuleType:
    """A mistake in the name is the user's; a fault inside the module keeps its traceback."""
    try:
        return importlib.import_module(name)
    except ModuleNotFoundError as error:
        raise UserError(
            f"Cannot import {name}: there is no module '{error.name}'. Check the name, and install "
            "it, run from its folder or add that to PYTHONPATH."
        ) from error


def own_function(name: str) -> Callable[..., Any]:
    module, _, attribute = name.partition(":")
    function = getattr(import_module(module), attribute, None)
    if not callable(function):
        raise UserError(f"The module {module} has no function '{attribute}'. Check the name after the colon.")
    return function
