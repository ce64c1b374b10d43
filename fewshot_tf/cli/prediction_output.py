"""The forms of `predict`'s results. Each takes one answer at a time."""

import dataclasses
import json
import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from tqdm import tqdm

from fewshot_tf.classifier.familiarity import UNKNOWN
from fewshot_tf.classifier.prediction import RUNNERS_UP, Answer
from fewshot_tf.cli.terminal import printable
from fewshot_tf.reports.spreadsheet import csv_rows

Write = Callable[[Answer], None]
DIGITS, WIDEST_COLUMN, RUNNERS_UP_IN_TABLE = 4, 60, 2
CSV_COLUMNS = [
    *("path", "label", "confidence", "known", "familiarity"),
    *(f"runner_up_{n}{part}" for n in range(1, RUNNERS_UP + 1) for part in ("", "_probability")),
    *("nearest_example", "nearest_label", "error"),
]


def table(paths: Sequence[str], classes: Sequence[str]) -> Write:
    """The columns' widths are known beforehand, so each row is printed when it is ready."""
    path_width, label_width = (
        min(max(map(len, texts)), WIDEST_COLUMN) for texts in (["path", *paths], [UNKNOWN, *classes])
    )
    rivals_width = min(RUNNERS_UP_IN_TABLE * (label_width + 6), WIDEST_COLUMN)

    def row(path: str, label: str, confidence: str, rivals: str, nearest: str) -> None:
        cells = f"{path:{path_width}}  {label:{label_width}}  {confidence:>10}  {rivals:{rivals_width}}"
        _print(printable(f"{cells}  {nearest}") + "\n")

    def write(answer: Answer) -> None:
        if (one := answer.prediction).label:
            rivals = ", ".join(f"{name} {share:.0%}" for name, share in one.runners_up[:RUNNERS_UP_IN_TABLE])
            row(
                one.path,
                one.label,
                f"{one.confidence:.0%}" if one.known else "",
                rivals,
                str(one.nearest_example),
            )

    row("path", "label", "confidence", "runners-up", "nearest example")
    return write


@contextmanager
def json_list() -> Iterator[Write]:
    """One object a line, inside one list."""
    lead = ""

    def write(answer: Answer) -> None:
        nonlocal lead
        rivals = [{"label": name, "probability": share} for name, share in answer.prediction.runners_up]
        _print(lead + json.dumps({**dataclasses.asdict(answer.prediction), "runners_up": rivals}))
        lead = ",\n"

    _print("[\n")
    try:
        yield write
    finally:
        _print("\n]\n")


@contextmanager
def csv_file(path: Path) -> Iterator[Write]:
    with csv_rows(path, CSV_COLUMNS) as write_row:

        def write(answer: Answer) -> None:
            one = answer.prediction
            rivals = [cell for pair in one.runners_up for cell in pair]
            cells = [one.path, one.label, one.confidence, str(one.known).lower(), one.familiarity, *rivals]
            cells += [None] * (2 * RUNNERS_UP - len(rivals)) + [
                one.nearest_example,
                one.nearest_label,
                one.error,
            ]
            write_row([round(cell, DIGITS) if isinstance(cell, float) else cell for cell in cells])

        yield write


@contextmanager
def html_file(path: Path) -> Iterator[Write]:
    from fewshot_tf.reports.gallery import gallery_file

    with gallery_file(path) as write:
        yield write


def _print(text: str) -> None:
    if sys.stdout.isatty():
        tqdm.write(text, end="")  # above the progress bar
    else:
        print(text, end="", flush=True)
