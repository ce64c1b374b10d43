"""Pick the pictures of a folder that are most worth labelling.

Without --model they cover the heap. With it, they stand for what that classifier is unsure of or has
never seen.
"""

import argparse
import sys
from collections.abc import Sequence
from pathlib import Path

from fewshot_tf.classifier import Classifier, Encoder, choose_source, read_description, shown_labels
from fewshot_tf.cli.backbone_flags import add_backbone_flags, backbone_options
from fewshot_tf.cli.command import Parser, at_least, run_command
from fewshot_tf.cli.outputs import Output, add_overwrite_flag, check_outputs, user_path
from fewshot_tf.cli.terminal import printable
from fewshot_tf.labelling.guesses import Guess, guess, reason_for, suggestions
from fewshot_tf.labelling.heap import BATCH, Heap, HeapPicture, quicker_way
from fewshot_tf.labelling.selection import MOST_PICKS
from fewshot_tf.reports.spreadsheet import csv_rows
from fewshot_tf.reports.tables import TextTable, as_plain_text
from pipelines.errors import UserError
from pipelines.progress import log, progress_bar

__all__ = ["main"]

SUGGESTIONS = "table of suggestions"
COLUMNS = ["path", "label", "reason", "guess"]


def main(argv: Sequence[str] | None = None) -> int:
    parser = Parser("suggest", __doc__)
    add = parser.add_argument
    add("heap", metavar="HEAP", type=user_path, help="a folder of pictures")
    add("--count", type=at_least(1), default=20, metavar="N", help="how many to pick (default: 20)")
    add("--model", metavar="MODEL", type=user_path, help="the classifier of the labels so far")
    add("--csv", metavar="FILE", type=user_path, help="write them there, with a column to fill in for `fit`")
    add_overwrite_flag(parser)
    add_backbone_flags(parser)
    return run_command(parser, _suggest, argv)


def _suggest(arguments: argparse.Namespace) -> None:
    if arguments.count > MOST_PICKS:
        raise UserError(f"--count takes up to {MOST_PICKS:,}. Label those, fit, and ask again with --model.")
    heap = Heap(arguments.heap)
    check_outputs([Output("--csv", arguments.csv, SUGGESTIONS)], arguments.overwrite)
    options = backbone_options(arguments)
    if arguments.model:
        read_description(arguments.model)
        if options:
            raise UserError(f"--model brings its own backbone. Drop `{next(iter(options))}`.")
        rows = _picks_for(Classifier.load(arguments.model), heap, arguments.count)
    else:
        source = choose_source(**options, pictures=heap.sample)
        _embed(heap, Encoder.of(source), source.name)
        picks = suggestions(_without_copies(heap.embedded), [], {}, arguments.count)
        rows = [_row(picture, None) for picture in picks]
    if len(rows) < arguments.count:
        log.warning("The heap has only %d to pick from, without copies and examples.", len(rows))
    _write(rows, arguments.csv)


def _picks_for(classifier: Classifier, heap: Heap, count: int) -> list[list[str]]:
    _embed(heap, classifier.encoder, backbone=None)
    examples = classifier.example_set
    learnt = set(examples.digests)
    unlabelled = [picture for picture in _without_copies(heap.embedded) if picture.pixel_digest not in learnt]
    guesses = guess(classifier, unlabelled)
    labelled = list(classifier.encoder.directions(examples.features))
    return [_row(picture, guesses[picture]) for picture in suggestions(unlabelled, labelled, guesses, count)]


def _row(picture: HeapPicture, guessed: Guess | None) -> list[str]:
    shown = shown_labels([guessed.label])[0] if guessed and guessed.known else ""
    return [str(picture.path), "", reason_for(guessed), shown]


def _embed(heap: Heap, encoder: Encoder, backbone: str | None) -> None:
    """`backbone` is the user's choice, if there was one to make."""
    heap.recall(encoder)
    waiting = heap.waiting
    with progress_bar("Embedding", len(waiting), "picture") as bar:
        for start in range(0, len(waiting), BATCH):
            batch = waiting[start : start + BATCH]
            heap.embed(encoder, batch)
            bar.update(len(batch))
            advice = backbone and quicker_way(heap.seconds_for(len(waiting) - start), backbone)
            if advice:
                log.info("%s", advice)
                backbone = None
    for picture in heap.pictures.values():
        if picture.fault:
            log.warning("%s cannot be read: %s.", printable(str(picture.path)), picture.fault)
    if not heap.embedded:
        raise UserError("No picture could be read. Replace the files named above, or name another folder.")


def _without_copies(pictures: list[HeapPicture]) -> list[HeapPicture]:
    firsts: dict[str, HeapPicture] = {}
    for picture in pictures:
        firsts.setdefault(picture.pixel_digest, picture)
    return list(firsts.values())


def _write(rows: list[list[str]], file: Path | None) -> None:
    if not file:
        shown = [[printable(cell) for cell in (path, *rest)] for path, _, *rest in rows]
        print(as_plain_text(TextTable("To label next:", ["path", *COLUMNS[2:]], shown)))
        return
    with csv_rows(file, SUGGESTIONS, COLUMNS) as write:
        for row in rows:
            write(row)
    log.info("Wrote %s. Fill in its column 'label', and give it to `fit`.", file)


if __name__ == "__main__":
    sys.exit(main())
