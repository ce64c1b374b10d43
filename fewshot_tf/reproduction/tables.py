"""The published tables. A cell is a recipe: the table's settings, then its column's, then its row's."""

import functools
import os
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from fewshot_tf.heads import head_entry
from fewshot_tf.runs.config import Config, has_weights_after_backbone
from fewshot_tf.runs.defaults import make_config
from fewshot_tf.runs.recipes import checked_settings, read_recipe, read_toml, shipped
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
    still = make_config(**settings | {"steps": 0})
    adapts = has_weights_after_backbone(still.attention, still.gate, still.head)
    if head_entry(still.head).frozen or (still.freeze_backbone and not adapts):
        return still
    return make_config(**settings)


@functools.cache
def read_table(name: str) -> PaperTable:
    files = shipped("tables")
    if name not in files:
        raise unknown_name("table", name, files)
    shared = read_toml(files[name])
    title, rows, columns = (shared.pop(key) for key in ("title", "rows", "columns"))
    cells: list[Cell] = []
    for row, own in rows.items():
        figures = own.pop("published", [""] * len(columns))
        for (column, across), published in zip(columns.items(), figures, strict=True):
            cells += _cells(name, row, column, published, shared | across | own)
    return PaperTable(name, title, cells)


def _cells(table: str, row: str, column: str, published: str, keys: dict[str, Any]) -> Iterator[Cell]:
    recipe, benchmark = keys.pop("extends", "").format(column=column), keys.pop("data")
    transductive, minus = keys.pop("transductive", False), keys.pop("minus", "")
    settings = (read_recipe(recipe) if recipe else {}) | checked_settings(keys)
    config = config_without_data(benchmark, settings)
    reads_order = config.gate == "printed" and config.gate_input == "all"
    for order, changes in (ORDERS if reads_order else {"": {}}).items():
        yield Cell(
            table, row, column, order, recipe, benchmark, settings | changes, published, transductive, minus
        )
