"""Write docs/tables.md from the result files in docs/results.

python -m benchmarks.tables_page [FOLDER]    FOLDER holds newer result files of `reproduce`, to merge in first
"""

import sys
from collections import defaultdict
from pathlib import Path
from typing import Any

from fewshot_tf.config.recipes import shipped
from fewshot_tf.reproduction.budgets import DEFAULT_BUDGET, read_budget
from fewshot_tf.reproduction.printing import table_notes, tables_text
from fewshot_tf.reproduction.results import REPRODUCTION_FORMAT
from fewshot_tf.reproduction.tables import read_table
from pipelines.storage import read_versioned_json, write_json, write_text

DOCS = Path(__file__).parent.parent / "docs"
PAGE, RESULTS = DOCS / "tables.md", DOCS / "results"
OPENING = """# Tables

<!-- Written by `python -m benchmarks.tables_page`. -->

Each section is the output of `fewshot-tf reproduce TABLE` on the `cpu` budget.
[Reproducing](reproducing.md) explains the columns, and [Results](results.md) says what they show."""


def stored_results(table: str) -> dict[str, Any]:
    file = RESULTS / f"{table}.json"
    return read_versioned_json(file, REPRODUCTION_FORMAT) if file.exists() else {"cells": {}}


def merge_results(folder: Path) -> None:
    """Cells that the newer files lack are kept, since their runs may be on another machine."""
    for file in folder.glob("*.json"):
        newer = read_versioned_json(file, REPRODUCTION_FORMAT)
        write_json(
            RESULTS / file.name, newer | {"cells": stored_results(file.stem)["cells"] | newer["cells"]}
        )


def page_text() -> str:
    budget = read_budget(DEFAULT_BUDGET)
    sections, tables_by_note = [], defaultdict(list)
    for name in shipped("tables"):
        table = read_table(name)
        sections.append(f"## {name}\n\n{tables_text(table, budget, stored_results(name), 'markdown')}")
        for note in table_notes(table, budget):
            tables_by_note[note].append(name)
    notes = [f"- {note} ({', '.join(names)})" for note, names in tables_by_note.items()]
    return "\n\n".join([OPENING, "Where they depart from the papers:", "\n".join(notes), *sections]) + "\n"


if __name__ == "__main__":
    for folder in sys.argv[1:]:
        merge_results(Path(folder))
    write_text(PAGE, page_text())
