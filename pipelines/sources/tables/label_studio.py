"""What is particular to Label Studio's exports: CSV, JSON and JSON-MIN."""

import json
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from pipelines.sources.tables.delimited import read_text
from pipelines.sources.tables.rows import NoLabels, Sheet, tidy_row

# Compared as headings are: in lower case, without punctuation.
OWN_HEADINGS = {"annotationid", "leadtime"}
BOOKKEEPING = {*OWN_HEADINGS, "id", "annotator", "createdat", "updatedat", "agreement"}
UPLOAD_PREFIX = re.compile(r"^[0-9a-f]{8}-")


def read_tasks(table: Path) -> list[Sheet]:
    """A JSON list of tasks, or of flat records, as the rows that a CSV export has."""
    try:
        tasks = json.loads(read_text(table))
        records = [(number, one) for number, task in enumerate(tasks, 1) for one in _records(task)]
    except (ValueError, TypeError, LookupError, AttributeError, RecursionError) as error:
        raise NoLabels(
            f"{table} is not a JSON list of tasks, as Label Studio exports. Export it again as JSON or CSV."
        ) from error
    headings = list(dict.fromkeys(heading for _, record in records for heading in record))
    rows = [tidy_row(number, [_text(record.get(key)) for key in headings]) for number, record in records]
    return [Sheet(str(table), [tidy_row(0, headings), *rows], "task")]


def choices_in(cell: str) -> list[str] | None:
    """The classes in a cell, which is JSON if there are several. None if it holds boxes or other regions."""
    if not cell.startswith(('{"', '[{"', '["')):
        return [cell] if cell else []
    try:
        content = json.loads(cell)
    except (ValueError, RecursionError):
        return [cell]
    choices = content.get("choices") if isinstance(content, dict) else content
    return choices if isinstance(choices, list) and all(isinstance(one, str) for one in choices) else None


def _records(task: dict[str, Any]) -> Iterator[dict[str, Any]]:
    """One for each annotation. A model's predictions and skipped annotations are no labels."""
    if not isinstance(task.get("data"), dict):
        yield task
        return
    annotations = task.get("annotations") or task.get("completions") or []
    for annotation in [one for one in annotations if not one.get("was_cancelled")] or [{}]:
        results = annotation.get("result", [])
        answers = [result for result in results if "choices" in result.get("value", {})] or results
        yield {
            **task["data"],
            **{str(answer.get("from_name") or "choice"): answer.get("value") for answer in answers},
            "annotation_id": annotation.get("id"),
        }


def _text(value: Any) -> str:
    if value is None:
        return ""
    return value if isinstance(value, str) else json.dumps(value)
