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


def shipped_recipes() -> dict[str, Path]:
    folder = Path(str(resources.files("fewshot_tf") / "recipes"))
    return {path.stem: path for path in sorted(folder.glob("*.toml"))}


def read_recipe(name: str | Path) -> dict[str, Any]:
    """The checked settings of a file, or of a shipped recipe. Keys are spelt like flags or like fields."""
    path = _find(str(name))
    table = read_toml(path)
    settings: dict[str, Any] = {}
    try:
        for key, value in table.items():
            if isinstance(value, dict):
                raise UserError(f"Recipes have no sections. Remove the line [{key}].")
            field = field_name(key)
            if field in settings:
                raise UserError(f"'{field}' is set twice. Keep one.")
            settings[field] = checked_setting(field, value)
    except UserError as error:
        raise UserError(f"{path}: {error}") from error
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


def _find(name: str) -> Path:
    path, shipped = Path(name).expanduser(), shipped_recipes()
    if path.is_file():
        return path
    if name in shipped:
        return shipped[name]
    if path.suffix or len(path.parts) > 1:
        raise UserError(f"There is no recipe file {path}. Check the path after --config.")
    raise unknown_name("recipe", name, shipped)
