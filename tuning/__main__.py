"""Search λ and T, or any other numeric settings, on validation classes; then test the winner once.

The same command again continues. DIR/best.toml feeds `train --config`.
"""

import argparse
import json
import os
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from fewshot_tf.cli.command import at_least, run_command
from fewshot_tf.cli.config_flags import ConfigParser, add_config_flags, flag_settings, given_settings
from fewshot_tf.cli.flag_names import flag_of
from fewshot_tf.cli.run_summary import run_summary
from fewshot_tf.config.cluster import read_cluster
from fewshot_tf.config.shipped_weights import refuse_missing_init
from fewshot_tf.reports.tables import TextTable, as_plain_text
from fewshot_tf.runs.folder import records_for
from fewshot_tf.training.samplers import make_samplers
from pipelines.errors import UserError
from tuning.search import DEFAULT_TRIALS, STRATEGIES, Search
from tuning.space import read_space

__all__ = ["main"]

CHIEF_VARIABLES = ("KERASTUNER_TUNER_ID", "KERASTUNER_ORACLE_IP", "KERASTUNER_ORACLE_PORT")


def main(argv: Sequence[str] | None = None) -> int:
    parser = ConfigParser("tune", __doc__)
    add = parser.add_argument_group("the search").add_argument
    add("--out", type=Path, default=Path("runs/search"), metavar="DIR", help="default: runs/search")
    add(
        "--search",
        action="append",
        default=[],
        metavar="NAME=VALUES",
        help="a list (dropout=0.1,0.5), a range (learning-rate=1e-4:1e-2:log) or a TOML file of them; "
        "may be repeated (default: a grid of CECR's λ and T)",
    )
    add("--strategy", type=str.lower, choices=STRATEGIES, default="grid")
    add("--trials", type=at_least(1), metavar="N", help=f"default: the whole grid, or {DEFAULT_TRIALS}")
    add("--sweeps", type=at_least(1), metavar="N", help="of Hyperband, 17 points each (default: 1)")
    add("--json", action="store_true", help="print the results as JSON")
    add_config_flags(parser)
    return run_command(parser, _tune, argv)


def _tune(arguments: argparse.Namespace) -> None:
    if read_cluster().workers > 1:
        raise UserError("A search is shared through Keras Tuner's chief, not through TF_CONFIG. Unset it.")
    if len({name in os.environ for name in CHIEF_VARIABLES}) > 1:
        raise UserError(f"Set all of {', '.join(CHIEF_VARIABLES)}, or none.")
    budget = {name: getattr(arguments, name) for name in ("strategy", "trials", "sweeps")}
    space = read_space(arguments.search)
    search = Search.planned(given_settings(arguments), space, arguments.out.expanduser(), **budget)
    for dimension in search.space:
        if dimension.name in flag_settings(arguments):
            raise UserError(
                f"{flag_of(dimension.name)} is both set and searched. Drop it, or name other settings "
                "with --search."
            )
    refuse_missing_init(search.base.init)
    records = records_for(search.base)
    make_samplers(search.base, records)
    search.record_or_compare(records.digest)
    from tuning.tuner import run_search

    results = run_search(search, records)
    if results:
        print(json.dumps(results, indent=2) if arguments.json else _summary(results, search.folder))


def _summary(results: dict[str, Any], folder: Path) -> str:
    rows = [
        [
            *map(str, row["point"].values()),
            f"{row['steps']:,}",
            f"{row['accuracy']:.2f} ± {row['ci95']:.2f}" if "accuracy" in row else "",
            f"{row['behind']:.2f} ± {row['behind_ci95']:.2f}" if row.get("behind_ci95") else "",
            row["verdict"],
        ]
        for row in results["trials"]
    ]
    caption = f"Validation accuracy on the same {results['validation_episodes']:,} episodes; 95% intervals"
    table = TextTable(caption, [*results["best"], "steps", "accuracy", "behind the best", "verdict"], rows)
    lines = [as_plain_text(table), ""]
    close = results["not_told_apart"]
    if close:
        lines.append(f"The best point cannot be told from {close} of the other {len(rows) - 1}.")
    elif len(rows) > 1:
        lines.append("The best point is clearly ahead on these episodes, for this one seed.")
    lines += ["", "The winner, tested once:", run_summary(results["test"])]
    return "\n".join([*lines, f"Its settings: {folder / 'best.toml'}", f"Its run: {folder / results['run']}"])


if __name__ == "__main__":
    sys.exit(main())
