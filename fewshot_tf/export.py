"""Publish a classifier or a run as the next numbered version of a model for TF Serving."""

import argparse
import functools
import sys
from collections.abc import Sequence
from pathlib import Path

from fewshot_tf.classifier.familiarity import DEFAULT_STRICTNESS, strictness_of
from fewshot_tf.classifier.folder import is_classifier, load_fitted
from fewshot_tf.cli.command import Parser, run_command
from fewshot_tf.cli.import_flag import add_import_flag
from fewshot_tf.cli.unknown_flag import add_unknown_flag
from fewshot_tf.runs.folder import Run, RunFolder
from fewshot_tf.serving.publishing import publish, refuse_unless_versions
from pipelines.errors import UserError
from pipelines.progress import log

__all__ = ["main"]


def main(argv: Sequence[str] | None = None) -> int:
    parser = Parser("export", __doc__)
    parser.add_argument("source", metavar="RUN_OR_MODEL", help="the --out of a `fit` or a `train` command")
    parser.add_argument(
        "--out", metavar="saved_models/NAME", required=True, help="the folder of its versions"
    )
    add_unknown_flag(parser)
    add_import_flag(parser)
    return run_command(parser, _export, argv)


def _export(arguments: argparse.Namespace) -> None:
    source, base = Path(arguments.source).expanduser(), Path(arguments.out).expanduser()
    strictness = strictness_of(arguments.unknown)
    refuse_unless_versions(base)
    if is_classifier(source):
        fitted = load_fitted(source)
        model, classify = fitted.encoder.model, functools.partial(fitted.served, strictness=strictness)
    else:
        _check_run(source, strictness)
        from fewshot_tf.methods.model_file import load_model

        model, classify = load_model(source), None
    from fewshot_tf.serving.saved_model import write_saved_model

    if model.fixed_size:
        counts = " and ".join(f"{count} {name}" for name, count in model.fixed_counts.items())
        log.warning(
            "This model has a weight for each place, so `episode` takes only its trained size: %s.", counts
        )
    print(publish(base, lambda folder: write_saved_model(model, folder, classify)))


def _check_run(source: Path, strictness: float) -> None:
    if not RunFolder(source).config_file.is_file():
        raise UserError(f"{source} is neither a classifier nor a run. Name the --out of `fit` or `train`.")
    if Run(source).config.leaking:
        raise UserError(
            f"{source} is leaking: it was trained on queries in class order, and would label requests by "
            "their position. Train it again without --query-order class."
        )
    if strictness != DEFAULT_STRICTNESS:
        raise UserError(f"{source} is a run, which has no classes to be unknown among. Drop --unknown.")


if __name__ == "__main__":
    sys.exit(main())
