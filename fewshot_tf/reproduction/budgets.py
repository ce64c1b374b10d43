"""Budgets: rules that complete the cells' schedules, or shorten them to what a machine can afford."""

import functools
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from fewshot_tf.config.aliases import ALIASES
from fewshot_tf.config.config import Config
from fewshot_tf.config.recipes import checked_settings, field_name, find_toml, overridden, read_toml, shipped
from fewshot_tf.reproduction.tables import Cell, config_without_data, read_table
from pipelines.errors import UserError, unknown_name

FULL_BUDGET, DEFAULT_BUDGET = "paper", "cpu"
CELL_KEYS = ("table", "row", "column", "order", "recipe")
MOST_SEEDS = 100


@dataclass(frozen=True)
class BudgetRule:
    when: dict[str, list[Any]]
    """It applies where each of these has one of its values."""
    settings: dict[str, Any]
    seeds: int | None
    skip: bool | None
    note: str


@dataclass(frozen=True)
class PlannedCell:
    """What a budget makes of a cell."""

    cell: Cell
    benchmark: str
    settings: dict[str, Any]
    seeds: int = 1
    skip: bool = False
    notes: tuple[str, ...] = ()

    @functools.cached_property
    def configs(self) -> list[Config]:
        """One for each seed, without the data's place. With no steps, seeds would all be the same."""
        config = config_without_data(self.benchmark, self.settings)
        seeds = range(config.seed, config.seed + (self.seeds if config.steps else 1))
        return [config.changed(seed=seed) for seed in seeds]


@dataclass(frozen=True)
class Budget:
    name: str
    rules: list[BudgetRule]

    def plan(self, cell: Cell) -> PlannedCell:
        """Later rules win. Each is matched against the cell as its table gives it."""
        config = config_without_data(cell.benchmark, cell.settings)
        facts = config.as_settings() | {name: getattr(config, name) for name in ALIASES}
        facts |= {key: getattr(cell, key) for key in CELL_KEYS} | {"data": cell.benchmark}
        plan = PlannedCell(cell, cell.benchmark, cell.settings)
        for rule in self.rules:
            if all(facts.get(key) in values for key, values in rule.when.items()):
                settings = overridden(plan.settings, rule.settings)
                plan = PlannedCell(
                    cell,
                    settings.pop("data", plan.benchmark),
                    settings,
                    rule.seeds or plan.seeds,
                    plan.skip if rule.skip is None else rule.skip,
                    (*plan.notes, rule.note) if rule.note else plan.notes,
                )
        try:
            _ = plan.configs
        except UserError as error:
            raise UserError(f"The budget {self.name} spoils {cell.name}: {error}") from error
        return plan


def read_budget(name: str) -> Budget:
    """A shipped budget or a file, on top of the papers' full schedules."""
    path = find_toml(name, "budget", "`budget`", "budgets")
    paths = dict.fromkeys([shipped("budgets")[FULL_BUDGET], path])
    return Budget(path.stem, [rule for each in paths for rule in _rules(each)])


def named_cell(name: str) -> Cell:
    cells = {cell.name: cell for cell in read_table(name.partition("/")[0]).cells}
    cell = cells.get(name) or cells.get(f"{name}/shuffled")
    if not cell:
        raise unknown_name("recipe", name, cells)
    return cell


def full_recipe(name: str) -> tuple[str, dict[str, Any]]:
    """The benchmark and the settings of the cell `TABLE/ROW/COLUMN`, on its paper's schedule."""
    cell = named_cell(name)
    plan = read_budget(FULL_BUDGET).plan(cell)
    return cell.benchmark, plan.settings | {"steps": plan.configs[0].steps}


def _rules(path: Path) -> list[BudgetRule]:
    content = read_toml(path)
    rules = content.pop("rule", [])
    try:
        if not isinstance(rules, list) or not all(isinstance(rule, dict) for rule in rules):
            raise UserError("Start each rule with the line [[rule]].")
        return [_rule(keys) for keys in (content, *rules)]
    except UserError as error:
        raise UserError(f"{path}: {error}") from error


def _rule(keys: dict[str, Any]) -> BudgetRule:
    of_rule = {
        field_name(key): keys.pop(key)
        for key in list(keys)
        if field_name(key) in ("when", "seeds", "skip", "note")
    }
    when, seeds, skip = of_rule.get("when", {}), of_rule.get("seeds"), of_rule.get("skip")
    if not isinstance(when, dict):
        raise UserError("'when' takes conditions in braces, as in when = { shot = 5 }.")
    if seeds is not None and not (type(seeds) is int and 1 <= seeds <= MOST_SEEDS):
        raise UserError(f"'seeds' takes a whole number from 1 to {MOST_SEEDS}, not {seeds!r}.")
    if skip is not None and not isinstance(skip, bool):
        raise UserError(f"'skip' takes true or false, not {skip!r}.")
    settings = checked_settings(keys)
    if settings.get("data", "demo") != "demo":
        raise UserError("A budget's only 'data' is 'demo'. Name the benchmarks' folders with `data`.")
    conditions = {
        field_name(key): [
            _condition(field_name(key), v) for v in (values if isinstance(values, list) else [values])
        ]
        for key, values in when.items()
    }
    return BudgetRule(conditions, settings, seeds, skip, str(of_rule.get("note", "")))


def _condition(key: str, value: Any) -> Any:
    """The value as the cells spell it. A misspelt one would match nothing, silently."""
    if key not in (*CELL_KEYS, "data"):
        return checked_settings({key: value})[key]
    cells = (cell for table in shipped("tables") for cell in read_table(table).cells)
    known = dict.fromkeys(getattr(cell, "benchmark" if key == "data" else key) for cell in cells)
    name = str(value).strip().lower()
    if name not in known:
        raise unknown_name(key, str(value), filter(None, known))
    return name
