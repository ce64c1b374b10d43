"""Methods by name. A method is a function that returns `FewShotModel`'s arguments, the backbone aside."""

import functools
import importlib
import re
from collections.abc import Callable
from pathlib import Path
from typing import Any

from fewshot_tf.methods.own_code import names_function, own_function

Parts = dict[str, Any]
Method = Callable[..., Parts]

PUBLISHED = sorted(Path(__file__).with_name("published").glob("[!_]*.py"))
_registered: dict[str, Method] = {}


def register(name: str) -> Callable[[Method], Method]:
    """List a function of `methods/published/` under `method=name`."""

    def listed(function: Method) -> Method:
        _registered[name] = function
        return function

    return listed


@functools.cache
def method_names() -> tuple[str, ...]:
    """Read from the files' text, because importing them imports TensorFlow, which `--help` must not."""
    text = "".join(path.read_text(encoding="utf-8") for path in PUBLISHED)
    return tuple(re.findall(r'^@register\("([^"]+)"\)', text, re.MULTILINE))


def import_published() -> None:
    """Register the listed methods, and any parts that are defined beside them."""
    for path in PUBLISHED:
        importlib.import_module(f"{__package__}.published.{path.stem}")


def find_method(name: str) -> Method:
    """A listed method, or a user's `pkg.module:function`."""
    if names_function(name):
        return own_function(name)
    import_published()
    return _registered[name]
