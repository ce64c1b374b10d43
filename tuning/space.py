"""What a search varies."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from fewshot_tf.config.config import Config
from fewshot_tf.config.recipes import field_name, read_toml
from fewshot_tf.config.settings import FIELDS, SETTINGS, checked_setting, spelt_out
from pipelines.errors import UserError, unknown_name

Point = dict[str, Any]
SYMBOLS = {"λ": "consistency_weight", "lambda": "consistency_weight", "t": "consistency_temperature"}
SYMBOLS |= {"τ": "temperature", "tau": "temperature"}
# Trials are compared on the same validation episodes, from the same starting weights.
SHARED = {"way", "shot", "query", "labelled", "size", "crop", "seed", "split_seed", "episode_seed"}
SHARED |= {
    "episodes",
    "validation_episodes",
    "cpu_devices",
    *(f for f in FIELDS if f.startswith("pretrain_")),
}
FORMS = "Write a list, NAME=0.1,0.2, or a range, NAME=1e-4:1e-2 or NAME=1e-4:1e-2:log."


@dataclass(frozen=True)
class Dimension:
    """A setting with the values to try or, for a range, its two ends."""

    name: str
    values: tuple[float, ...]
    scale: str = "list"
    """Or "linear" or "log", for a range."""

    def rounded(self, value: float) -> float:
        """A range's value to four digits, which is all that a search can tell."""
        return value if self.scale == "list" or isinstance(value, int) else float(f"{value:.4g}")

    def __str__(self) -> str:
        if self.scale == "list":
            return ",".join(map(str, self.values))
        return ":".join(map(str, (*self.values, self.scale)))


DEFAULT_WEIGHTS = (0.1, 0.3, 1.0, 3.0)
DEFAULT_TEMPERATURE_FACTORS = (0.5, 1.0, 2.0, 4.0)


def default_space(config: Config) -> tuple[Dimension, ...]:
    """CECR's λ and T, around the values at which it compares the views' logits."""
    centre = 1.0 if config.consistency_scale == "standard" else config.temperature
    temperatures = tuple(centre * factor for factor in DEFAULT_TEMPERATURE_FACTORS)
    return Dimension("consistency_weight", DEFAULT_WEIGHTS), Dimension(
        "consistency_temperature", temperatures
    )


def read_space(words: Sequence[str]) -> tuple[Dimension, ...]:
    """From words, each `NAME=VALUES` or a TOML file of such lines."""
    dimensions: list[Dimension] = []
    for word in words:
        name, equals, values = word.partition("=")
        if Path(word).suffix.lower() == ".toml" or not equals:
            dimensions += _read_file(Path(word).expanduser())
        else:
            dimensions.append(_dimension(name, values))
    names = [dimension.name for dimension in dimensions]
    for name in names:
        if names.count(name) > 1:
            raise UserError(f"`{name}` is searched twice. Keep one.")
    return tuple(dimensions)


def point_count(space: Sequence[Dimension]) -> float:
    return math.prod(len(dimension.values) if dimension.scale == "list" else math.inf for dimension in space)


def refuse_idle_dimensions(space: Sequence[Dimension], config: Config) -> None:
    """A setting that the method does not read would give equal trials."""
    present = config.as_settings().keys()
    idle = set() if config.schedule == "halve" else {"halve_every"}
    for name, part in config.assembly().named_parts().items():
        idle |= {f"{name}.{argument}" for argument in getattr(part, "idle_arguments", ())}
    for dimension in space:
        changed = spelt_out({dimension.name: dimension.values[-1]}).keys()
        if changed & idle or not changed & present:
            raise UserError(
                f"`{dimension.name}` has no effect on this {config.method}. "
                "Name other settings, as in `search=learning-rate=1e-4,1e-3`."
            )


def _read_file(path: Path) -> list[Dimension]:
    if not path.is_file():
        raise UserError(f"`search={path}` is no file. {FORMS}")
    table = read_toml(path)
    try:
        if not table:
            raise UserError("It names no setting. Write lines such as dropout = [0.1, 0.5].")
        dimensions = []
        for key, values in table.items():
            if isinstance(values, dict):  # TOML reads head.rate as a table
                dimensions += [_dimension(f"{key}.{argument}", values[argument]) for argument in values]
            else:
                dimensions.append(_dimension(key, values))
        return dimensions
    except UserError as error:
        raise UserError(f"{path}: {error}") from error


def _number(name: str, text: str) -> float:
    """PART.ARGUMENT is any part's own argument, whose type shows only in how it is written."""
    if "." not in name:
        return checked_setting(name, float(text))
    return int(text) if text.isdecimal() else float(text)


def _dimension(key: str, written: Any) -> Dimension:
    name = SYMBOLS.get(field_name(key), field_name(key))
    numeric = [name for name, setting in SETTINGS.items() if setting.kind in (int, float)]
    if name not in numeric and "." not in name:
        raise unknown_name("numeric setting", key, numeric)
    if name in SHARED:
        raise UserError(f"All trials share `{name}`. Run a search for each of its values instead.")
    text = ",".join(map(str, written)) if isinstance(written, list) else str(written)
    parts = [part.strip().lower() for part in text.split(":" if ":" in text else ",")]
    scale = "list"
    if ":" in text:
        scale = parts.pop() if parts[-1] in ("linear", "log") else "linear"
    try:
        values = tuple(sorted({_number(name, part) for part in parts}))
    except ValueError as error:
        raise UserError(f"The values of {key}, '{text}', are not numbers. {FORMS}") from error
    if scale != "list" and (len(values) != 2 or (scale == "log" and not values[0])):
        raise UserError(f"A range of {key} needs two different ends, above 0 for 'log'. {FORMS}")
    return Dimension(name, values, scale)
