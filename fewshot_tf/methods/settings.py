"""Dataclass fields that know their help text and their limits. Flags and recipes are made from them."""

import dataclasses
import math
from collections.abc import Collection
from typing import Any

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
) -> Any:
    limits = {"choices": choices, "least": least, "most": most, "positive": positive}
    return dataclasses.field(
        default=default, kw_only=keyword_only, metadata={"description": description, **limits}
    )


def flag_of(name: str) -> str:
    return "--" + name.replace("_", "-")


def checked(field: dataclasses.Field, value: Any) -> Any:
    """The value in the field's type, or an error that says what the field takes."""
    kind: Any = type(field.default)
    limits, flag = field.metadata, flag_of(field.name)
    if kind is float and type(value) is int:
        value = float(value)
    if kind is int and type(value) is float and value.is_integer():
        value = int(value)
    if type(value) is not kind:
        wanted = {int: "a whole number", float: "a number", bool: "true or false", str: "text"}[kind]
        raise UserError(f"{flag} takes {wanted}, not {value!r}.")
    if limits["choices"]:
        if value.strip().lower() not in limits["choices"]:
            raise unknown_name(field.name.replace("_", " "), value, limits["choices"])
        return value.strip().lower()
    if kind in (int, float):
        if not math.isfinite(value) or value > limits["most"]:
            raise UserError(f"{flag} must be at most {limits['most']:,}, not {value}.")
        if value < limits["least"] or (limits["positive"] and value == 0):
            floor = "above 0" if limits["positive"] else f"at least {limits['least']}"
            raise UserError(f"{flag} must be {floor}, not {value}.")
    return value
