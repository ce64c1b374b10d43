"""Run the recipes of a paper's table, and print the published figures beside the measured ones.

Runs share their pre-training. The same command again skips what is finished and resumes what is not.
"""

import argparse
import fnmatch
import sys
from collections.abc import Sequence
from pathlib import Path

from fewshot_tf.cli.command import Parser, run_command
from fewshot_tf.config.recipes import shipped
from fewshot_tf.reports.tables import STYLES
from fewshot_tf.reproduction.budgets import DEFAULT_BUDGET, PlannedCell, read_budget
from fewshot_tf.reproduction.jobs import jobs_of
from fewshot_tf.reproduction.printing import reproduction_text
from fewshot_tf.reproduction.results import gather_results
from fewshot_tf.reproduction.runner import refuse_unfit_data, run_jobs
from fewshot_tf.reproduction.tables import read_table
from pipelines.errors import UserError, some_of
from pipelines.progress import log
from pipelines.sources import DataSpec
from pipelines.storage import write_json

__all__ = ["main"]


def main(argv: Sequence[str] | None = None) -> int:
    parser = Parser("reproduce", __doc__)
    parser.add_argument("tables", nargs="*", metavar="TABLE", help=", ".join(shipped("tables")))
    parser.add_argument("--list", action="store_true", help="list the tables, or the named tables' recipes")
    parser.add_argument(
        "--data",
        action="append",
        default=[],
        metavar="NAME:PATH",
        help="a benchmark's folder, once for each; cells without their data are not run",
    )
    parser.add_argument(
        "--budget",
        default=DEFAULT_BUDGET,
        help=f"{', '.join(shipped('budgets'))} or a file (default: %(default)s)",
    )
    parser.add_argument(
        "--only",
        action="append",
        metavar="PATTERN",
        help="run only the recipes with such names, as '*/melr/*'",
    )
    parser.add_argument(
        "--out", default="runs/reproduction", help="for runs and results (default: %(default)s)"
    )
    parser.add_argument("--format", choices=STYLES, default="table", help="how the tables are printed")
    return run_command(parser, _reproduce, argv)


def _reproduce(arguments: argparse.Namespace) -> None:
    tables = [read_table(name.lower()) for name in arguments.tables]
    if arguments.list:
        titles = [f"{name:<15}{read_table(name).title}" for name in shipped("tables")]
        print(*([cell.name for table in tables for cell in table.cells] or titles), sep="\n")
        return
    if not tables:
        raise UserError(f"Name a table: {', '.join(shipped('tables'))}. --list gives their titles.")
    budget, out = read_budget(arguments.budget), Path(arguments.out).expanduser()
    if out.is_file():
        raise UserError(f"{out} is a file. Choose a folder for --out.")
    sources = _sources(arguments.data)
    plans = {table.name: [budget.plan(cell) for cell in table.cells] for table in tables}
    chosen = _chosen([plan for of_table in plans.values() for plan in of_table], arguments.only or ["*"])
    wanted = [job for plan in chosen for job in jobs_of(plan)]
    jobs = [job for job in wanted if job.benchmark in sources]
    refuse_unfit_data(jobs, sources, out)
    failures = run_jobs(jobs, sources, out)
    for table in tables:
        results = gather_results(plans[table.name], budget.name, out)
        if results["cells"]:
            write_json(out / "results" / budget.name / f"{table.name}.json", results)
        print(reproduction_text(table, budget, results, arguments.format), end="\n\n")
    unfinished = {job.benchmark for job in wanted if not job.folder(out).results_file.exists()}
    missing = sorted(unfinished - sources.keys())
    if missing:
        log.warning("To run more, add %s.", " ".join(f"--data {name}:PATH" for name in missing))
    if failures:
        raise UserError(f"Failed: {some_of(list(failures))}. The first: {next(iter(failures.values()))}")


def _sources(texts: list[str]) -> dict[str, str]:
    sources = {"demo": "demo"}
    for data in map(DataSpec.parse, texts):
        if data.benchmark == "custom":
            raise UserError(f"--data {data} names no benchmark. Write it as in miniimagenet:{data}.")
        if sources.setdefault(data.benchmark, str(data)) != str(data):
            raise UserError(f"--data names {data.benchmark} twice. Keep one.")
    return sources


def _chosen(plans: list[PlannedCell], patterns: list[str]) -> list[PlannedCell]:
    chosen = []
    for pattern in patterns:
        matching = [plan for plan in plans if fnmatch.fnmatchcase(plan.cell.name, pattern.lower())]
        if not matching:
            raise UserError(
                f"--only '{pattern}' matches no recipe. They are named like {plans[0].cell.name}."
            )
        chosen += matching
    return chosen


if __name__ == "__main__":
    sys.exit(main())
