"""Prepare the data, pre-train, meta-train, choose on validation classes, test and export.

The same command again resumes. With no flags it runs the built-in demo.
"""

import argparse
import sys
from collections.abc import Sequence
from pathlib import Path

from fewshot_tf.cli.command import run_command
from fewshot_tf.cli.config_flags import (
    ConfigParser,
    add_config_flags,
    given_settings,
    published_figure,
    warn_of_idle_flags,
)
from fewshot_tf.cli.run_summary import run_summary
from fewshot_tf.config.config import Config, make_config
from fewshot_tf.training.run import train_run
from pipelines.picture_sizes import warn_if_crop_cuts_nothing
from pipelines.sources import DataSpec

__all__ = ["main"]


def main(argv: Sequence[str] | None = None) -> int:
    parser = ConfigParser("train", __doc__)
    parser.add_argument("--out", metavar="RUN", help="the run folder (default: under runs/)")
    add_config_flags(parser)
    return run_command(parser, _train, argv)


def _train(arguments: argparse.Namespace) -> None:
    config = make_config(**given_settings(arguments))
    warn_of_idle_flags(arguments, config)
    if arguments.crop:
        for source in config.sources:
            warn_if_crop_cuts_nothing(DataSpec.parse(source), config.framing)
    out = Path(arguments.out or _default_folder(config))
    results = train_run(config, out)
    if results:
        print(run_summary(results, published_figure(arguments.config, results["data"])))
        print(f"Run folder: {out}" + ("" if config.leaking else f" (SavedModel: {out / 'saved_model'})"))


def _default_folder(config: Config) -> Path:
    specs = [DataSpec.parse(source) for source in config.sources]
    name = "+".join(
        Path(spec.location).stem if spec.benchmark == "custom" else spec.benchmark for spec in specs
    )
    episodes = f"{config.way}way-{config.shot}shot" if config.protocol == "balanced" else config.protocol
    return Path("runs", f"{name}-{config.method.replace(':', '.')}-{episodes}")


if __name__ == "__main__":
    sys.exit(main())
