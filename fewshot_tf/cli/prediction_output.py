"""The forms of `predict`'s results. Each takes one answer at a time."""

import dataclasses
import json
import sys
from collections.abc import Callable, Generator, Iterator, Sequence
from contextlib import AbstractContextManager, ExitStack, closing, contextmanager, suppress
from pathlib import Path

from tqdm import tqdm

from fewshot_tf.classifier import UNKNOWN, Answer
from fewshot_tf.cli.terminal import printable
from fewshot_tf.reports.classifier.prediction_table import prediction_table
from fewshot_tf.reports.classifier.sorted_copies import sorting_into

Write = Callable[[Answer], None]
WIDEST_COLUMN, RUNNERS_UP_IN_TABLE = 60, 2


@contextmanager
def table(paths: Sequence[str], classes: Sequence[str]) -> Iterator[Write]:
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
    yield write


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
    with prediction_table(path) as write:
        yield lambda answer: write(answer.prediction)


@contextmanager
def sorted_copies(folder: Path) -> Iterator[Write]:
    def write(answer: Answer) -> None:
        if answer.prediction.label:
            copy(Path(answer.prediction.path), answer.prediction.label)

    with sorting_into(folder) as copy:
        yield write


@contextmanager
def all_of(forms: Sequence[AbstractContextManager[Write]]) -> Iterator[Write]:
    """Give each answer to every form. One whose reader has left, as `head` does, costs the others nothing.

    `BrokenPipeError` is raised once they are complete, or as soon as no form is left.
    """
    broken: set[object] = set()

    def feed(form: AbstractContextManager[Write]) -> Generator[None, Answer | None, None]:
        try:
            with form as write_one:
                while answer := (yield):
                    write_one(answer)
        except BrokenPipeError:
            broken.add(form)

    def send(answer: Answer | None) -> None:
        for one in feeds:
            with suppress(StopIteration):
                one.send(answer)

    def write(answer: Answer) -> None:
        send(answer)
        if len(broken) == len(forms):
            raise BrokenPipeError

    with ExitStack() as stack:
        feeds = [stack.enter_context(closing(feed(form))) for form in forms]
        send(None)  # opens each form
        yield write
        send(None)  # completes it; closing a feed before that abandons its file
    if broken:
        raise BrokenPipeError


def _print(text: str) -> None:
    if sys.stdout.isatty():
        tqdm.write(text, end="")  # above the progress bar
    else:
        print(text, end="", flush=True)
