"""TOML recipes: `train`'s settings in a file."""

import json
import tomllib
from importlib import resources
from pathlib import Path
from typing import Any

from fewshot_tf.runs.defaults import checked_setting
from pipelines.errors import UserError, unknown_name
from pipelines.storage import check_format, write_text

RECIPE_FORMAT = 1
LARGEST_RECIPE_BYTES = 1_000_000


def shipped(kind: str = "") -> dict[str, Path]:
    """The package's own recipes by name, or its "tables" or "budgets"."""
    folder = Path(str(resources.files("fewshot_tf") / "recipes" / kind))
    return {path.stem: path for path in sorted(folder.glob("*.toml"))}


def read_recipe(name: str | Path) -> dict[str, Any]:
    """The checked settings of a file or a shipped recipe, over those of the shipped one that it `extends`."""
    path = find_toml(str(name), "recipe", "`config`")
    table = read_toml(path)
    try:
        settings: dict[str, Any] = {}
        for key in [key for key in table if field_name(key) == "extends"]:
            if (base := str(table.pop(key)).strip().lower()) not in shipped():
                raise unknown_name("shipped recipe", base, shipped())
            settings = read_recipe(shipped()[base])
        return overridden(settings, checked_settings(table))
    except UserError as error:
        raise UserError(f"{path}: {error}") from error


def overridden(settings: dict[str, Any], changes: dict[str, Any]) -> dict[str, Any]:
    """Starting weights among the changes take the place of the pre-training."""
    dropped = "pretrain_steps" if changes.get("init") else ""
    return {name: value for name, value in settings.items() if name != dropped} | changes


def checked_settings(table: dict[str, Any]) -> dict[str, Any]:
    """Keys are spelt like flags or like fields."""
    settings: dict[str, Any] = {}
    for key, value in table.items():
        if isinstance(value, dict):
            raise UserError(f"Recipes have no sections. Remove the line [{key}].")
        field = field_name(key)
        if field in settings:
            raise UserError(f"'{field}' is set twice. Keep one.")
        settings[field] = checked_setting(field, value)
    return settings


def write_recipe(path: Path, settings: dict[str, Any], comment: str) -> None:
    # For text, numbers and booleans, JSON's spelling is TOML's.
    lines = [f"{name} = {json.dumps(value, ensure_ascii=False)}" for name, value in settings.items()]
    write_text(path, "\n".join([f"# {comment}", f"format = {RECIPE_FORMAT}", *lines, ""]))


def field_name(key: str) -> str:
    return key.strip().lower().lstrip("-").replace("-", "_")


def read_toml(path: Path) -> dict[str, Any]:
    """The file's table, less its optional `format`."""
    if path.stat().st_size > LARGEST_RECIPE_BYTES:
        raise UserError(
            f"{path} is over {LARGEST_RECIPE_BYTES:,} bytes, too large for a recipe. Check the path."
        )
    try:
        table = tomllib.loads(path.read_text(encoding="utf-8-sig"))
    except UnicodeDecodeError as error:
        raise UserError(f"{path} is not UTF-8 text. Save it again as UTF-8.") from error
    except tomllib.TOMLDecodeError as error:
        raise UserError(
            f"{path} is not valid TOML: {error}. Write one 'key = value' a line, with text and paths in "
            "straight single quotes, decimals with a point, and true or false in lower case."
        ) from error
    if not isinstance(version := table.pop("format", RECIPE_FORMAT), int):
        raise UserError(f"{path}: 'format' takes a whole number. Remove the line.")
    check_format(path, version, RECIPE_FORMAT)
    return table


def find_toml(name: str, what: str, flag: str, kind: str = "") -> Path:
    path, ours = Path(name).expanduser(), shipped(kind)
    if path.is_file():
        return path
    if name.lower() in ours:
        return ours[name.lower()]
    if path.suffix or len(path.parts) > 1:
        raise UserError(f"There is no {what} file {path}. Check the path after {flag}.")
    raise unknown_name(what, name, ours)
