"""Publish a classifier or a run as the next numbered version of a model for TF Serving."""

import argparse
import os
import sys
from collections.abc import Sequence
from pathlib import Path

from fewshot_tf.classifier.familiarity import strictness_of
from fewshot_tf.cli.command import Parser, run_command
from fewshot_tf.cli.import_flag import add_import_flag
from fewshot_tf.cli.outputs import user_path
from fewshot_tf.cli.unknown_flag import add_unknown_flag
from fewshot_tf.serving.exportable import open_exportable
from fewshot_tf.serving.publishing import publish, refuse_unless_versions
from fewshot_tf.serving.server_configs import update_server_configs

__all__ = ["main"]


def main(argv: Sequence[str] | None = None) -> int:
    parser = Parser("export", __doc__)
    parser.add_argument(
        "source", metavar="RUN_OR_MODEL", type=user_path, help="the --out of a `fit` or a `train` command"
    )
    parser.add_argument(
        "--out", metavar="saved_models/NAME", type=user_path, required=True, help="the folder of its versions"
    )
    add_unknown_flag(parser)
    add_import_flag(parser)
    return run_command(parser, _export, argv)


def _export(arguments: argparse.Namespace) -> None:
    strictness, base = strictness_of(arguments.unknown), arguments.out
    refuse_unless_versions(base)
    version = publish(base, open_exportable(arguments.source, strictness).write_saved_model)
    update_server_configs(Path(os.path.abspath(base)).parent)
    print(version)


if __name__ == "__main__":
    sys.exit(main())
