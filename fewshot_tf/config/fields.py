"""What one setting takes. Flags, recipe keys and their error messages are made from this."""

import dataclasses
import math
import os
from collections.abc import Collection
from typing import Any

from fewshot_tf.methods.own_code import names_function
from pipelines.errors import UserError, unknown_name

KINDS_IN_WORDS = {int: "a whole number", float: "a number", bool: "true or false", str: "text"}


@dataclasses.dataclass(frozen=True)
class Setting:
    kind: type
    description: str
    choices: Collection[str] = ()
    least: float = 0
    most: float = 2**31 - 1
    positive: bool = False
    takes_function: bool = False
    """It also takes a user's `pkg.module:function`."""
    repeats: bool = False
    """It also takes a list of values, which becomes a tuple. Its flag may be given several times."""

    def checked(self, name: str, value: Any) -> Any:
        """The value in the setting's type, or an error that says what the setting takes."""
        if self.repeats and isinstance(value, list | tuple) and value:
            single = dataclasses.replace(self, repeats=False)
            values = tuple(single.checked(name, item) for item in value)
            return values if len(values) > 1 else values[0]
        value = self._converted(value)
        is_of_its_kind = type(value) is self.kind
        if not is_of_its_kind:
            raise UserError(f"`{name}` takes {KINDS_IN_WORDS[self.kind]}, not {value!r}.")
        if self.choices:
            return self._chosen(name, value)
        if self.kind in (int, float):
            self._refuse_out_of_range(name, value)
        return value

    def _converted(self, value: Any) -> Any:
        if isinstance(value, os.PathLike):
            return os.fspath(value)
        if self.kind is float and type(value) is int:
            return float(value)
        if self.kind is int and type(value) is float and value.is_integer():
            return int(value)
        return value

    def _chosen(self, name: str, value: str) -> str:
        if self.takes_function and names_function(value):
            return value
        if self.takes_function and ("." in value or ":" in value):
            raise UserError(f"`{name}` takes a function of your own as pkg.module:function, not '{value}'.")
        choice = value.strip().lower()
        if choice not in self.choices:
            raise unknown_name(name.replace("_", " "), value, self.choices)
        return choice

    def _refuse_out_of_range(self, name: str, value: float) -> None:
        if not math.isfinite(value) or value > self.most:
            raise UserError(f"`{name}` must be at most {self.most:,}, not {value}.")
        if self.positive and value <= 0:
            raise UserError(f"`{name}` must be above 0, not {value}.")
        if value < self.least:
            raise UserError(f"`{name}` must be at least {self.least}, not {value}.")


def setting(default: Any, description: str, **limits: Any) -> Any:
    """A dataclass field that carries its `Setting`."""
    described = Setting(type(default), description, **limits)
    return dataclasses.field(default=default, metadata={"setting": described})
