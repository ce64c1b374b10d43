"""The forms of `predict`'s results. Each takes one answer at a time."""

import json
import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, ExitStack, contextmanager, suppress
from pathlib import Path

from tqdm import tqdm

from fewshot_tf.classifier import UNKNOWN, Answer
from fewshot_tf.cli.terminal import printable
from fewshot_tf.reports.classifier.prediction_table import prediction_table
from fewshot_tf.reports.classifier.sorted_copies import sorting_into
from pipelines.sources.listing import NO_CLASS

Write = Callable[[Answer], None]
Form = AbstractContextManager[Write]
WIDEST_COLUMN, RUNNERS_UP_IN_TABLE = 60, 2
JSON_FIELDS = (
    "path",
    "label",
    "confidence",
    "known",
    "familiarity",
    "runners_up",
    "nearest_example",
    "nearest_label",
    "error",
)


@contextmanager
def table(paths: Sequence[str], classes: Sequence[str], has_review: bool, has_maps: bool) -> Iterator[Write]:
    """The columns' widths are known beforehand, so each row is printed when it is ready."""
    path_width = _width(["path", *paths])
    label_width = _width([UNKNOWN, *classes])
    rivals_width = min(RUNNERS_UP_IN_TABLE * (label_width + len(" 50%, ")), WIDEST_COLUMN)

    def print_row(
        path: str, label: str, confidence: str, review: str, place: str, rivals: str, nearest: str
    ) -> None:
        cells = [path.ljust(path_width), label.ljust(label_width), confidence.rjust(len("confidence"))]
        if has_review:
            cells.append(review.ljust(len("review")))
        if has_maps:
            cells.append(place)
        cells += [rivals.ljust(rivals_width), nearest]
        _print(printable("  ".join(cells)).rstrip() + "\n")

    def write(answer: Answer) -> None:
        prediction = answer.prediction
        if prediction.label is None:
            return
        confidence = f"{prediction.confidence:.0%}" if prediction.known else ""
        runners_up = prediction.runners_up[:RUNNERS_UP_IN_TABLE]
        rivals = ", ".join(f"{name} {probability:.0%}" for name, probability in runners_up)
        review = "yes" if prediction.review else "no"
        place = f"{prediction.x:.2f}  {prediction.y:.2f}" if has_maps else ""
        nearest = prediction.nearest_example or ""
        print_row(prediction.path, prediction.label or NO_CLASS, confidence, review, place, rivals, nearest)

    print_row("path", "label", "confidence", "review", "x     y   ", "runners-up", "nearest example")
    yield write


@contextmanager
def json_list(extra_fields: Sequence[str]) -> Iterator[Write]:
    """One object a line, inside one list."""
    separator = ""

    def write(answer: Answer) -> None:
        nonlocal separator
        fields = {name: getattr(answer.prediction, name) for name in (*JSON_FIELDS, *extra_fields)}
        fields["runners_up"] = [{"label": name, "probability": share} for name, share in fields["runners_up"]]
        if answer.prediction.probabilities:
            fields["probabilities"] = answer.prediction.probabilities
        _print(separator + json.dumps(fields))
        separator = ",\n"

    _print("[\n")
    try:
        yield write
    finally:
        _print("\n]\n")


@contextmanager
def csv_file(path: Path, extra_fields: Sequence[str]) -> Iterator[Write]:
    with prediction_table(path, extra_fields) as write:
        yield lambda answer: write(answer.prediction)


@contextmanager
def sorted_copies(folder: Path) -> Iterator[Write]:
    with sorting_into(folder) as copy:

        def write(answer: Answer) -> None:
            if answer.prediction.label is not None:
                copy(Path(answer.prediction.path), answer.prediction.label or NO_CLASS)

        yield write


@contextmanager
def all_of(forms: Sequence[Form]) -> Iterator[Write]:
    """Give each answer to every form. A form whose reader has left, as `head` does, costs the others nothing.

    `BrokenPipeError` is raised once they are complete, or as soon as no form is left.
    """
    working: dict[Write, ExitStack] = {}
    completed = 0

    def write(answer: Answer) -> None:
        for write_form in list(working):
            try:
                write_form(answer)
            except BrokenPipeError:
                with suppress(BrokenPipeError):
                    working.pop(write_form).close()
        if not working:
            raise BrokenPipeError

    # Each form has a stack of its own, to be closed alone. The outer one abandons them all after a failure.
    with ExitStack() as all_stacks:
        for form in forms:
            stack = all_stacks.enter_context(ExitStack())
            with suppress(BrokenPipeError):
                working[stack.enter_context(form)] = stack
        yield write
        for stack in working.values():
            with suppress(BrokenPipeError):
                stack.close()
                completed += 1
    if completed < len(forms):
        raise BrokenPipeError


def _width(texts: Sequence[str]) -> int:
    return min(max(map(len, texts)), WIDEST_COLUMN)


def _print(text: str) -> None:
    if sys.stdout.isatty():
        tqdm.write(text, end="")  # above the progress bar
    else:
        print(text, end="", flush=True)
