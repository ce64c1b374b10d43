"""Write runs' tables and figures as one self-contained HTML page, and as files in a folder beside it."""

import argparse
import sys
from collections.abc import Sequence
from pathlib import Path

from fewshot_tf.cli.command import Parser, at_least, run_command
from fewshot_tf.cli.outputs import Output, add_overwrite_flag, check_outputs, user_path
from fewshot_tf.cli.plan_flags import add_plan_flags, refuse_several, runs_and_plans
from fewshot_tf.reports.research.report_files import files_of
from pipelines.errors import UserError

__all__ = ["main"]

MOST_SHOWN = 20


def main(argv: Sequence[str] | None = None) -> int:
    parser = Parser("report", __doc__)
    parser.add_argument("--out", type=user_path, default=Path("report.html"), metavar="FILE.html")
    parser.add_argument(
        "--show",
        type=_episode_numbers,
        metavar="N[,N…]",
        help="the episodes to draw, counted from 0 (default: 0,1,2)",
    )
    add_overwrite_flag(parser)
    add_plan_flags(parser)
    return run_command(parser, _report, argv)


def _episode_numbers(text: str) -> list[int]:
    whole_number = at_least(0)
    return [whole_number(part.strip()) for part in text.split(",")]


def _report(arguments: argparse.Namespace) -> None:
    page = arguments.out
    if page.suffix.lower() not in (".html", ".htm") or page.is_dir():
        raise UserError(f"--out needs a file name that ends in .html, not {page}.")
    outputs = [Output("--out", file, kind) for file, kind in files_of(page).items()]
    check_outputs(outputs, arguments.overwrite)
    runs, plans = runs_and_plans(arguments)
    refuse_several(plans, "A report")
    from fewshot_tf.evaluation.comparison import Comparison
    from fewshot_tf.evaluation.shared_episodes import SharedEpisodes
    from fewshot_tf.reports.research.page import write_report

    shared = SharedEpisodes(runs, plans[0])
    shown = list(dict.fromkeys(arguments.show or range(min(3, shared.episodes))))
    if max(shown) >= shared.episodes or len(shown) > MOST_SHOWN:
        raise UserError(f"--show takes up to {MOST_SHOWN} episode numbers from 0 to {shared.episodes - 1}.")
    folder = write_report(Comparison(shared), page, shown)
    print(f"Report: {page}\nFigures and tables: {folder}")


if __name__ == "__main__":
    sys.exit(main())
