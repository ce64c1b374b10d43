"""Published against measured, as tables."""

from collections import defaultdict
from collections.abc import Callable
from typing import Any

from fewshot_tf.reports.tables import STYLES, TextTable, filled_table
from fewshot_tf.reproduction.budgets import FULL_BUDGET, Budget, PlannedCell, read_budget
from fewshot_tf.reproduction.cost import estimated_hours
from fewshot_tf.reproduction.tables import PaperTable

NOT_RUN = "not run"
ORDER_TITLES = {"": "measured", "class-order": "class order [LEAKING]"}
LEAK_NOTE = "In class order, position tells the label, so that column is no few-shot accuracy."

Line = list[PlannedCell]
"""A row and column of the paper's table: one cell, or one for each order of the queries."""


def reproduction_text(table: PaperTable, budget: Budget, results: dict[str, Any], style: str) -> str:
    smaller = {cell.get("smaller_pictures") or "" for cell in results["cells"].values()}
    notes = [*filter(None, sorted(smaller)), *table_notes(table, budget)]
    return "\n\n".join([tables_text(table, budget, results, style), *map(STYLES[style][1], notes)])


def table_notes(table: PaperTable, budget: Budget) -> list[str]:
    """How the budget departs from the paper."""
    plans = [budget.plan(cell) for cell in table.cells]
    notes = [text for plan in plans if not plan.skip for text in plan.notes]
    return list(dict.fromkeys(notes + [LEAK_NOTE for plan in plans if plan.cell.order]))


def tables_text(table: PaperTable, budget: Budget, results: dict[str, Any], style: str) -> str:
    plans, measured = [budget.plan(cell) for cell in table.cells], results["cells"]
    lines: dict[tuple[str, str], Line] = defaultdict(list)
    for plan in plans:
        lines[plan.cell.row, plan.cell.column].append(plan)
    # Inductive and transductive results never share a column.
    blocks: dict[tuple[bool, int], list[Line]] = defaultdict(list)
    for line in lines.values():
        blocks[line[0].cell.transductive, len(line)].append(line)
    return "\n\n".join(STYLES[style][0](_block(table.title, blocks[key], measured)) for key in sorted(blocks))


def _block(title: str, lines: list[Line], measured: dict[str, Any]) -> TextTable:
    first, full = lines[0], read_budget(FULL_BUDGET)

    def result(line: Line, place: int = 0) -> dict[str, Any]:
        return measured.get(line[place].cell.name, {})

    def training(line: Line) -> str:
        results = [measured[plan.cell.name] for plan in line if plan.cell.name in measured]
        if results:
            return _training(results)
        return f"not run in full: about {_hours(estimated_hours(full.plan(line[0].cell).configs[0]))} h"

    columns: dict[str, Callable[[Line], str]] = {
        "method": lambda line: line[0].cell.row,
        "setting": lambda line: line[0].cell.column,
        "published": lambda line: line[0].cell.published,
        **{
            ORDER_TITLES.get(plan.cell.order, plan.cell.order): lambda line, place=place: _accuracy(
                result(line, place)
            )
            for place, plan in enumerate(first)
        },
        "paired difference": lambda line: _difference(result(line), line[0].cell.minus),
        "training": training,
    }
    counts = sorted(
        {measured[p.cell.name]["episodes"] for line in lines for p in line if p.cell.name in measured}
    )
    episodes = f" over {' or '.join(f'{count:,}' for count in counts)} episodes" if counts else ""
    setting = "Transductive" if first[0].cell.transductive else "Inductive"
    return filled_table(f"{title}. {setting}; per cent, with 95% intervals{episodes}", columns, lines)


def _accuracy(result: dict[str, Any]) -> str:
    return "{accuracy:.2f} ± {ci95:.2f}".format(**result) if result else NOT_RUN


def _difference(result: dict[str, Any], minus: str) -> str:
    difference = result.get("difference")
    if not difference:
        return ""
    seeds = "" if difference["seed_ci95"] is None else " (seeds ± {seed_ci95:.2f})".format(**difference)
    return "{points:+z.2f} ± {ci95:.2f}".format(**difference) + f"{seeds} from {minus}"


def _training(results: list[dict[str, Any]]) -> str:
    """Each schedule once, with the time of its slowest run."""
    seconds: dict[tuple[str, int], list[float]] = defaultdict(list)
    for result in results:
        seconds[_steps(result), len(result["runs"])].append(result["pretrain_seconds"] + result["seconds"])
    return " or ".join(
        f"{steps}, {max(times) / 60:.0f} min" + (f", {seeds} seeds" if seeds > 1 else "")
        for (steps, seeds), times in seconds.items()
    )


def _steps(result: dict[str, Any]) -> str:
    pretraining = f"{result['pretrain_steps']:,}" if result["pretrain_steps"] else ""
    stages = [result.get("init"), pretraining, f"{result['steps']:,}"]
    frozen = " frozen" if result["frozen"] and result["steps"] else ""
    return f"{' + '.join(filter(None, stages))}{frozen} steps"


def _hours(hours: float) -> str:
    return f"{float(f'{hours:.2g}'):,g}"
