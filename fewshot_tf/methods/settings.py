"""Dataclass fields that know their help text and their limits. Flags and recipes are made from them."""

import dataclasses
import json
import math
import re
from collections.abc import Collection
from typing import Any

from fewshot_tf.methods.own_code import names_function
from pipelines.errors import UserError, unknown_name


def setting(
    default: Any,
    description: str,
    *,
    choices: Collection[str] = (),
    least: float = 0,
    most: float = 2**31 - 1,
    positive: bool = False,
    keyword_only: bool = False,
    takes_function: bool = False,
) -> Any:
    limits = {
        "choices": choices,
        "least": least,
        "most": most,
        "positive": positive,
        "takes_function": takes_function,
    }
    return dataclasses.field(
        default=default, kw_only=keyword_only, metadata={"description": description, **limits}
    )


def checked(field: dataclasses.Field, value: Any) -> Any:
    """The value in the field's type, or an error that says what the field takes."""
    kind: Any = type(field.default)
    limits, name = field.metadata, f"`{field.name}`"
    if kind is float and type(value) is int:
        value = float(value)
    if kind is int and type(value) is float and value.is_integer():
        value = int(value)
    if type(value) is not kind:
        wanted = {int: "a whole number", float: "a number", bool: "true or false", str: "text"}[kind]
        raise UserError(f"{name} takes {wanted}, not {value!r}.")
    if limits["takes_function"] and names_function(value):
        return value
    if limits["takes_function"] and ("." in value or ":" in value):
        raise UserError(f"{name} takes a function of your own as pkg.module:function, not '{value}'.")
    if limits["choices"]:
        if value.strip().lower() not in limits["choices"]:
            raise unknown_name(field.name.replace("_", " "), value, limits["choices"])
        return value.strip().lower()
    if kind in (int, float):
        if not math.isfinite(value) or value > limits["most"]:
            raise UserError(f"{name} must be at most {limits['most']:,}, not {value}.")
        if value < limits["least"] or (limits["positive"] and value == 0):
            floor = "above 0" if limits["positive"] else f"at least {limits['least']}"
            raise UserError(f"{name} must be {floor}, not {value}.")
    return value


def read_options(text: str) -> dict[tuple[str, str], Any]:
    """The value for each part and argument, from text such as "head.penalty=2,gate.activation=relu"."""
    options = {}
    for item in filter(None, map(str.strip, text.split(","))):
        if not (found := re.fullmatch(r"(\w+)\.([\w-]+)\s*=\s*(.+)", item)):
            raise UserError(f"`options` takes PART.ARGUMENT=VALUE, such as head.penalty=2, not '{item}'.")
        try:
            value = json.loads(found[3].lower())
        except ValueError:
            value = found[3]
        options[found[1], found[2].replace("-", "_")] = value
    return options
