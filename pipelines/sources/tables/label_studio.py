"""Tables in JSON, and what is particular to Label Studio's exports: CSV, JSON and JSON-MIN.

A task has fields of its own beside its annotations, often an earlier `label`. Only annotations are labels.
"""

import json
from pathlib import Path
from typing import Any

from pipelines.errors import UserError
from pipelines.sources.listing import NoLabels
from pipelines.sources.tables.sheets import Sheet, read_text, tidy_row

# Compared as headings are: in lower case, without punctuation.
TELLING_HEADINGS = {"annotationid", "leadtime"}
BOOKKEEPING = {*TELLING_HEADINGS, "id", "annotator", "createdat", "updatedat", "agreement", "wascancelled"}
# What Label Studio's own templates call the annotation of a whole picture.
TEMPLATE_HEADINGS = ("choice", "choices")
JSON_FAULTS = (ValueError, TypeError, LookupError, AttributeError, RecursionError)
Record = dict[str, Any]


def read_json_table(table: Path) -> Sheet:
    """A list of Label Studio's tasks or of flat records, as the rows that a CSV file would have."""
    text = read_text(table)
    answer_headings: list[str] | None
    try:
        tasks = _parse_list(text, is_by_line=table.suffix.lower() == ".jsonl")
        if tasks and all(isinstance(task.get("data"), dict) for task in tasks):
            records, answer_headings = _flatten_tasks(table, tasks)
        else:
            records, answer_headings = tasks, _answers_of_flat_records(tasks)
        headings = list(dict.fromkeys(heading for record in records for heading in record))
    except JSON_FAULTS as error:
        raise NoLabels(
            f"{table} is not a JSON list of tasks, as Label Studio exports, nor a COCO file. "
            "Export it again as one of these, or as CSV."
        ) from error
    rows = [tidy_row(0, headings)]
    for number, record in enumerate(records, 1):
        rows.append(tidy_row(number, [_as_cell(record.get(heading)) for heading in headings]))
    return Sheet(str(table), rows, "task", answer_headings=answer_headings)


def classes_in(cell: str) -> list[str] | None:
    """The classes in an annotation's cell, which may be JSON. None if it marks regions that have no class."""
    if not cell.startswith(('{"', '[{"', '["')):
        return [cell] if cell else []
    try:
        content = json.loads(cell)
    except (ValueError, RecursionError):
        return [cell]
    return _classes_of(content) or None


def _parse_list(text: str, is_by_line: bool) -> list[Record]:
    if is_by_line:
        return [json.loads(line) for line in text.split("\n") if line.strip()]
    if not text.lstrip().startswith("["):
        raise ValueError("not a list")  # without parsing what may be a large COCO file
    return json.loads(text)


def _flatten_tasks(table: Path, tasks: list[Record]) -> tuple[list[Record], list[str]]:
    """A record for each task, with its annotation in place of any field of the same name."""
    answers_by_task = [_answers(table, number, task) for number, task in enumerate(tasks, 1)]
    headings = list(dict.fromkeys(heading for answers in answers_by_task for heading in answers or ()))
    if not headings:
        raise NoLabels(f"No task in {table} has an annotation. Label some, and export it again.")
    records = []
    for task, answers in zip(tasks, answers_by_task, strict=True):
        annotation = {heading: (answers or {}).get(heading) for heading in headings}
        records.append(task["data"] | annotation | {"annotation_id": None if answers is None else 1})
    # Classes of whole pictures come before those of regions.
    whole = [name for name in headings if any(_is_choice(record[name]) for record in records)]
    return records, whole or headings


def _answers(table: Path, number: int, task: Record) -> Record | None:
    """The values that each control was given. A model's predictions and skipped annotations are no labels."""
    annotations = task.get("annotations") or task.get("completions") or []
    annotations = [annotation for annotation in annotations if not annotation.get("was_cancelled")]
    annotations = [annotation for annotation in annotations if annotation.get("ground_truth")] or annotations
    versions = []
    for annotation in annotations:
        answers: Record = {}
        for result in annotation.get("result", []):
            if "value" in result and result.get("type") not in ("textarea", "rating", "number"):
                answers.setdefault(str(result.get("from_name") or "choice"), []).append(result["value"])
        versions.append(answers)
    if len({frozenset(_classes_of(list(answers.values()))) for answers in versions if answers}) > 1:
        raise UserError(
            f"{table}, task {number} has annotations that disagree. Delete the wrong one, or mark the right "
            "one as ground truth, and export again."
        )
    return max(versions, key=len, default=None)


def _answers_of_flat_records(records: list[Record]) -> list[str] | None:
    """JSON-MIN writes a task's own fields, then `id`, then the annotation, then `annotator`."""
    headings: dict[str, None] = {}
    for record in records:
        keys = list(record)
        if "id" in keys and "annotator" in keys and keys != sorted(keys):
            headings |= dict.fromkeys(keys[keys.index("id") + 1 : keys.index("annotator")])
    return list(headings) if len(headings) == 1 else None


def _is_choice(values: list[Record] | None) -> bool:
    return any("choices" in value and "x" not in value and "points" not in value for value in values or ())


def _classes_of(content: Any) -> list[str]:
    """Choices, the labels of regions (`rectanglelabels` and its like), and a taxonomy's paths."""
    if isinstance(content, str):
        return [content]
    if isinstance(content, list):
        return [name for item in content for name in _classes_of(item)]
    if not isinstance(content, dict):
        return []
    if isinstance(content.get("taxonomy"), list):
        return ["/".join(_classes_of(path)) for path in content["taxonomy"]]
    return _classes_of([value for key, value in content.items() if key.endswith(("choices", "labels"))])


def _as_cell(value: Any) -> str:
    if value is None:
        return ""
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)
