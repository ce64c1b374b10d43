"""`Config`'s fields as flags."""

import argparse
from pathlib import Path
from typing import Any

from fewshot_tf.cli.command import Parser
from fewshot_tf.cli.flag_names import flag_of, with_flags
from fewshot_tf.cli.import_flag import add_import_flag
from fewshot_tf.reproduction.budgets import full_recipe, named_cell
from fewshot_tf.runs.defaults import FIELDS
from fewshot_tf.runs.recipes import overridden, read_recipe, shipped
from pipelines.errors import UserError

COMMON = (
    "data",
    "method",
    "backbone",
    "way",
    "shot",
    "query",
    "pretrain_steps",
    "steps",
    "init",
    "episodes",
    "seed",
)


def add_config_flags(parser: Parser) -> None:
    parser.add_argument(
        "--config", metavar="TOML", help="a recipe: a file, a name or TABLE/ROW/COLUMN; flags win"
    )
    add_import_flag(parser)
    common = parser.add_argument_group("main settings")
    others = parser.add_argument_group(
        "other settings (defaults follow the data, the method and the backbone)"
    )
    for name in (*COMMON, *(name for name in FIELDS if name not in COMMON)):
        field, kind = FIELDS[name], type(FIELDS[name].default)
        choices = field.metadata["choices"]
        options: dict[str, Any] = {
            "type": kind,
            "metavar": {int: "N", float: "X", str: name.upper()}.get(kind),
        }
        if kind is bool:
            options = {"action": argparse.BooleanOptionalAction}
        choices = [*choices, "pkg.module:function"] if field.metadata["takes_function"] else choices
        description = with_flags(field.metadata["description"]) + (
            f": {', '.join(choices)}" if choices else ""
        )
        (common if name in COMMON else others).add_argument(flag_of(name), help=description, **options)


def given_settings(arguments: argparse.Namespace) -> dict[str, Any]:
    """The recipe's settings, overridden by the flags."""
    flags = {name: value for name in FIELDS if (value := getattr(arguments, name)) is not None}
    return overridden(_recipe(arguments.config, flags) if arguments.config else {}, flags)


def published_figure(recipe: str | None, benchmark: str) -> str:
    """The paper's, if the recipe is a cell of one of its tables on this benchmark."""
    cell = named_cell(recipe.lower()) if recipe and _names_cell(recipe) else None
    return cell.published if cell and cell.benchmark == benchmark else ""


def _names_cell(name: str) -> bool:
    return name.lower().partition("/")[0] in shipped("tables") and not Path(name).is_file()


def _recipe(name: str, flags: dict[str, Any]) -> dict[str, Any]:
    if not _names_cell(name):
        return read_recipe(name)
    benchmark, settings = full_recipe(name.lower())
    if "data" not in flags:
        raise UserError(f"{name} needs its pictures. Add --data {benchmark}:PATH.")
    return settings
