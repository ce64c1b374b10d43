"""`--import`, which opens a run, or a classifier, that has a user's own parts."""

import argparse
import sys

from fewshot_tf.methods.own_code import import_module


def add_import_flag(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--import",
        dest="modules",
        action="append",
        default=[],
        metavar="MODULE",
        help="import the module that defines a stored model's own parts; may be repeated",
    )


def import_named_modules(arguments: argparse.Namespace) -> None:
    """The working folder is searched too, as `python -m` would."""
    if "" not in sys.path:
        sys.path.append("")
    for name in getattr(arguments, "modules", ()):
        import_module(name.partition(":")[0])
