"""TOML recipes: `train`'s settings in a file."""

import json
import re
import tomllib
from importlib import resources
from pathlib import Path
from typing import Any

from fewshot_tf.config.aliases import alias_of
from fewshot_tf.config.settings import checked_setting
from pipelines.errors import UserError, one_of, unknown_name
from pipelines.storage import check_format, write_text

RECIPE_FORMAT = 1
MANY_SHOTS = "many_shots"
"""The key of the settings that a recipe changes when there is more than one shot."""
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
        section = re.search(r"^\s*(\[.*])", path.read_text(encoding="utf-8-sig"), re.MULTILINE)
        if section:
            raise UserError(f"Recipes have no sections. Remove the line {section[1]}.")
        settings: dict[str, Any] = {}
        for key in [key for key in table if field_name(key) == "extends"]:
            base = one_of("shipped recipe", str(table.pop(key)).strip().lower(), shipped())
            settings = read_recipe(shipped()[base])
        return overridden(settings, checked_settings(table))
    except UserError as error:
        raise UserError(f"{path}: {error}") from error


def overridden(settings: dict[str, Any], changes: dict[str, Any]) -> dict[str, Any]:
    """The settings with these changes, which hold for any number of shots."""
    settings = dict(settings)
    if changes.get("init"):  # starting weights take the place of the pre-training
        settings.pop("pretrain_steps", None)
    if MANY_SHOTS in settings:
        changed = {alias_of(name) for name in changes}
        many_shots = settings[MANY_SHOTS].items()
        settings[MANY_SHOTS] = {name: value for name, value in many_shots if alias_of(name) not in changed}
    return settings | changes


def for_its_shot(settings: dict[str, Any]) -> dict[str, Any]:
    """The settings without `many_shots`, whose values count if there is more than one shot."""
    settings = dict(settings)
    many_shots = settings.pop(MANY_SHOTS, {})
    shot = checked_setting("shot", settings.get("shot", 1))
    return settings | many_shots if shot > 1 else settings


def checked_settings(table: dict[str, Any]) -> dict[str, Any]:
    """The settings in a TOML table, whose keys are spelt like flags, like fields, or as `PART.ARGUMENT`."""
    settings: dict[str, Any] = {}
    for key, value in table.items():
        name = field_name(key)
        if name == MANY_SHOTS and isinstance(value, dict):
            found = {name: checked_settings(value)}
        elif isinstance(value, dict):
            found = {f"{name}.{field_name(argument)}": item for argument, item in value.items()}
        else:
            found = {name: checked_setting(name, value)}
        for name in found.keys() & settings.keys():
            raise UserError(f"'{name}' is set twice. Keep one.")
        settings |= found
    return settings


def write_recipe(path: Path, settings: dict[str, Any], comment: str) -> None:
    """TOML has no None, so a part's argument of that value is left to its default."""
    lines = [f"# {comment}", f"format = {RECIPE_FORMAT}"]
    for name, value in settings.items():
        key = f'"{name}"' if "." in name else name  # without quotes, head.steps would clash with head
        if value is not None:
            lines.append(f"{key} = {json.dumps(value, ensure_ascii=False)}")  # JSON's spelling is TOML's
    write_text(path, "\n".join(lines) + "\n")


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
    version = table.pop("format", RECIPE_FORMAT)
    if not isinstance(version, int):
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
