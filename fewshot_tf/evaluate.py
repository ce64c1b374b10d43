"""Score one run, or several on the same episodes, with each difference and its own interval.

With several --data, each source gets a row.
Or test a classifier on labelled pictures: evaluate MODEL --data LABELLED.
Name two classifiers to compare them.
"""

import argparse
import json
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from fewshot_tf.cli.classifier_evaluation import add_classifier_flags, evaluate_classifier, names_classifier
from fewshot_tf.cli.command import Parser, run_command
from fewshot_tf.cli.outputs import Output, add_overwrite_flag, check_outputs, user_path
from fewshot_tf.cli.plan_flags import add_plan_flags, refuse_several, runs_and_plans
from fewshot_tf.evaluation.episode_lists import EPISODE_LIST, save_episodes
from fewshot_tf.evaluation.plan import Plan
from fewshot_tf.reports.research.details import (
    EPISODE_TABLE,
    PICTURE_TABLE,
    write_episode_csv,
    write_picture_csv,
)
from fewshot_tf.reports.tables import STYLES, comparison_text
from fewshot_tf.runs.folder import Run
from pipelines.errors import UserError

__all__ = ["main"]

_FOR_ONE_SOURCE = ("features", "load_episodes", "save_episodes", "episodes_csv", "pictures_csv")


def main(argv: Sequence[str] | None = None) -> int:
    parser = Parser("evaluate", __doc__)
    add_plan_flags(parser, runs="*")
    parser.add_argument(
        "--features",
        type=user_path,
        metavar="FILE.npz",
        help="score --head on the file's arrays 'features' and 'labels', in place of a run",
    )
    output = parser.add_argument_group("output")
    style = output.add_mutually_exclusive_group()
    style.add_argument("--json", action="store_true", help="print every figure as JSON")
    style.add_argument("--format", choices=STYLES, default="table")
    output.add_argument(
        "--episodes-csv", type=user_path, metavar="FILE", help="write each episode's accuracy"
    )
    output.add_argument("--pictures-csv", type=user_path, metavar="FILE", help="write how each picture fared")
    output.add_argument(
        "--save-episodes", type=user_path, metavar="FILE", help="write the episodes as JSON Lines"
    )
    add_overwrite_flag(parser)
    add_classifier_flags(parser)
    return run_command(parser, lambda arguments: _evaluate(arguments, parser), argv)


def _evaluate(arguments: argparse.Namespace, parser: Parser) -> None:
    if names_classifier(arguments):
        refuse_several(arguments.data or (), "A classifier's test")
        arguments.data = arguments.data and arguments.data[0]
        return evaluate_classifier(arguments, parser)
    if bool(arguments.runs) == bool(arguments.features):
        raise UserError("Name one or more run folders, or else --features. See 'fewshot-tf evaluate --help'.")
    runs, plans = runs_and_plans(arguments)
    for name in _FOR_ONE_SOURCE:
        if getattr(arguments, name):
            refuse_several(plans, "--" + name.replace("_", "-"))
    if arguments.save_episodes and arguments.protocol == "poor-shots":
        raise UserError(
            "An episode list cannot hold spoilt pictures. Drop --save-episodes, or the --protocol."
        )
    _check_outputs(arguments)
    if len(plans) > 1:
        summary = _score_each_source(runs, plans)
    else:
        summary = _score_and_write(runs, plans[0], arguments)
    # Last, so that a reader that leaves early costs no file.
    print(json.dumps(summary, indent=2) if arguments.json else comparison_text(summary, arguments.format))


def _score_and_write(runs: list[Run], plan: Plan, arguments: argparse.Namespace) -> dict[str, Any]:
    from fewshot_tf.evaluation.comparison import Comparison
    from fewshot_tf.evaluation.shared_episodes import SharedEpisodes
    from fewshot_tf.evaluation.stored_features import FeatureEpisodes

    shared = FeatureEpisodes(arguments.features, plan) if arguments.features else SharedEpisodes(runs, plan)
    comparison = Comparison(shared)
    if arguments.episodes_csv:
        write_episode_csv(arguments.episodes_csv, comparison)
    if arguments.pictures_csv:
        write_picture_csv(arguments.pictures_csv, comparison)
    if arguments.save_episodes:
        save_episodes(arguments.save_episodes, shared.batches(shared.conditions[0]), shared.records)
    return comparison.summary()


def _score_each_source(runs: list[Run], plans: list[Plan]) -> dict[str, Any]:
    from fewshot_tf.evaluation.comparison import Comparison, joined_summary
    from fewshot_tf.evaluation.shared_episodes import SharedEpisodes

    summaries = []
    for plan in plans:
        try:
            shared = SharedEpisodes(runs, plan)
        except UserError as error:
            raise UserError(f"{plan.source_name}: {error}") from error
        summaries.append(Comparison(shared).summary())
    return joined_summary(summaries)


def _check_outputs(arguments: argparse.Namespace) -> None:
    outputs = [
        Output("--episodes-csv", arguments.episodes_csv, EPISODE_TABLE),
        Output("--pictures-csv", arguments.pictures_csv, PICTURE_TABLE),
        Output("--save-episodes", arguments.save_episodes, EPISODE_LIST),
    ]
    inputs = [Path(file) for file in (arguments.load_episodes, arguments.features) if file]
    check_outputs(outputs, arguments.overwrite, inputs)


if __name__ == "__main__":
    sys.exit(main())
