"""The published tables. A cell is a recipe: the table's settings, then its column's, then its row's."""

import functools
import os
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from fewshot_tf.config.config import Config, make_config
from fewshot_tf.config.recipes import checked_settings, overridden, read_recipe, read_toml, shipped
from pipelines.errors import unknown_name

# A gate that reads the queries by position is measured three ways. The first can leak the labels.
ORDERS: dict[str, dict[str, Any]] = {
    "class-order": {"query_order": "class"},
    "shuffled": {},
    "order-free": {"gate": "order-free"},
}


@dataclass(frozen=True)
class Cell:
    table: str
    row: str
    column: str
    order: str
    """One of `ORDERS`, or empty where the order of the queries cannot matter."""
    recipe: str
    """The shipped recipe that it extends, if any."""
    benchmark: str
    settings: dict[str, Any]
    published: str
    """As the paper prints it; empty if it gives no figure."""
    transductive: bool
    minus: str
    """The row that it is compared with, if any."""

    @property
    def name(self) -> str:
        return "/".join(filter(None, (self.table, self.row, self.column, self.order)))


@dataclass(frozen=True)
class PaperTable:
    name: str
    title: str
    cells: list[Cell]


def config_without_data(benchmark: str, settings: dict[str, Any]) -> Config:
    """The config for a benchmark whose place is not known yet. With nothing to train, it has no steps."""
    settings = settings | {"data": "demo" if benchmark == "demo" else f"{benchmark}:{os.devnull}"}
    untrained = make_config(**settings | {"steps": 0})
    if untrained.assembly().can_train(untrained.freeze_backbone):
        return make_config(**settings)
    return untrained


@functools.cache
def read_table(name: str) -> PaperTable:
    files = shipped("tables")
    if name not in files:
        raise unknown_name("table", name, files)
    shared = read_toml(files[name])
    title, rows, columns = (shared.pop(key) for key in ("title", "rows", "columns"))
    cells: list[Cell] = []
    for row, of_row in rows.items():
        figures = of_row.pop("published", [""] * len(columns))
        for (column, of_column), published in zip(columns.items(), figures, strict=True):
            cells += _cells(name, row, column, published, shared | of_column | of_row)
    return PaperTable(name, title, cells)


def _cells(table: str, row: str, column: str, published: str, keys: dict[str, Any]) -> Iterator[Cell]:
    recipe, benchmark = keys.pop("extends", "").format(column=column), keys.pop("data")
    transductive, minus = keys.pop("transductive", False), keys.pop("minus", "")
    settings = overridden(read_recipe(recipe) if recipe else {}, checked_settings(keys))
    order_sensitive = config_without_data(benchmark, settings).assembly().declaring("order_sensitive")
    reads_order = any(part.transductive for part in order_sensitive.values())
    for order, changes in (ORDERS if reads_order else {"": {}}).items():
        yield Cell(
            table, row, column, order, recipe, benchmark, settings | changes, published, transductive, minus
        )
