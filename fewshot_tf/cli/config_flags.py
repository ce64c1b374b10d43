"""`Config`'s fields as flags."""

import argparse
from typing import Any

from fewshot_tf.cli.command import Parser
from fewshot_tf.methods.settings import flag_of
from fewshot_tf.runs.defaults import FIELDS
from fewshot_tf.runs.recipes import read_recipe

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
        "--config", metavar="TOML", help="a recipe file or a shipped recipe's name; flags win"
    )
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
        description = field.metadata["description"] + (f": {', '.join(choices)}" if choices else "")
        (common if name in COMMON else others).add_argument(flag_of(name), help=description, **options)


def given_settings(arguments: argparse.Namespace) -> dict[str, Any]:
    """The recipe's settings, overridden by the flags."""
    flags = {name: value for name in FIELDS if (value := getattr(arguments, name)) is not None}
    recipe = read_recipe(arguments.config) if arguments.config else {}
    if flags.get("init"):
        recipe.pop("pretrain_steps", None)
    return recipe | flags
