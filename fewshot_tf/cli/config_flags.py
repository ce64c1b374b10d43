"""A run's settings as flags."""

import argparse
import re
import sys
from pathlib import Path
from typing import Any

from fewshot_tf.cli.command import Parser
from fewshot_tf.cli.flag_names import flag_of, with_flags
from fewshot_tf.cli.import_flag import add_import_flag
from fewshot_tf.config.config import Config
from fewshot_tf.config.fields import Setting
from fewshot_tf.config.recipes import field_name, overridden, read_recipe, shipped
from fewshot_tf.config.settings import SETTINGS, checked_setting, read_option_value, spelt_out
from fewshot_tf.reproduction.budgets import full_recipe, named_cell
from pipelines.errors import UserError
from pipelines.progress import log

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


class ConfigParser(Parser):
    """A parser that also takes `--PART.ARGUMENT VALUE`, for whatever arguments the method's parts have."""

    def parse_args(self, args: Any = None, namespace: Any = None) -> Any:
        words = sys.argv[1:] if args is None else list(args)
        for word in words:
            flag = word.partition("=")[0]
            if re.fullmatch(r"--[\w-]+\.[\w-]+", flag) and flag not in self.flags:
                self.add_argument(flag, dest=field_name(flag), type=read_option_value)
        return super().parse_args(words, namespace=namespace)


def add_config_flags(parser: ConfigParser) -> None:
    parser.add_argument(
        "--config", metavar="TOML", help="a recipe: a file, a name or TABLE/ROW/COLUMN; flags win"
    )
    add_import_flag(parser)
    common = parser.add_argument_group("main settings")
    for name in COMMON:
        common.add_argument(flag_of(name), **_flag_arguments(name, SETTINGS[name]))
    others = parser.add_argument_group(
        "other settings (defaults follow the data, the method and the backbone)",
        "Each argument of a part is a flag too, as in --head.penalty 2.",
    )
    for name, setting in SETTINGS.items():
        if name not in COMMON:
            others.add_argument(flag_of(name), **_flag_arguments(name, setting))


def flag_settings(arguments: argparse.Namespace) -> dict[str, Any]:
    """The settings that were given as flags."""
    given = {name: value for name, value in vars(arguments).items() if value is not None}
    settings = {name: value for name, value in given.items() if name in SETTINGS or "." in name}
    return {name: checked_setting(name, value) for name, value in settings.items()}


def given_settings(arguments: argparse.Namespace) -> dict[str, Any]:
    """The recipe's settings, overridden by the flags."""
    flags = flag_settings(arguments)
    recipe = _recipe(arguments.config, flags) if arguments.config else {}
    return overridden(recipe, flags)


def warn_of_idle_flags(arguments: argparse.Namespace, config: Config) -> None:
    """Name each flag that sets an argument of a part which the method lacks."""
    for name, value in flag_settings(arguments).items():
        options = spelt_out({name: value})
        idle = [option for option in options if option not in config.as_settings()]
        if idle and len(idle) == len(options):
            part = idle[0].partition(".")[0]
            log.warning("%s has no effect: %s has no %s.", flag_of(name), config.method, part)


def _flag_arguments(name: str, setting: Setting) -> dict[str, Any]:
    """What argparse needs to know of a setting."""
    description = with_flags(setting.description)
    if setting.choices:
        choices = [*setting.choices, "pkg.module:function"] if setting.takes_function else setting.choices
        description += f": {', '.join(choices)}"
    if setting.kind is bool:
        return {"help": description, "action": argparse.BooleanOptionalAction}
    metavar = {int: "N", float: "X", str: name.upper()}[setting.kind]
    action = "append" if setting.repeats else "store"
    return {"help": description, "type": setting.kind, "metavar": metavar, "action": action}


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
