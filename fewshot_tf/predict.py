"""Label pictures with a classifier from `fit`. A picture of none of its classes is `unknown`.

A file that cannot be read is reported, and the others are labelled all the same.
"""

import argparse
import sys
from collections import Counter
from collections.abc import Sequence
from pathlib import Path

from fewshot_tf.classifier import (
    DEFAULT_STRICTNESS,
    Classifier,
    PictureInput,
    Prediction,
    picture_inputs,
    read_description,
    strictness_of,
)
from fewshot_tf.cli import prediction_output
from fewshot_tf.cli.command import Parser, run_command
from fewshot_tf.cli.import_flag import add_import_flag
from fewshot_tf.cli.outputs import Output, add_overwrite_flag, check_outputs, user_path
from fewshot_tf.cli.terminal import printable
from fewshot_tf.cli.unknown_flag import add_unknown_flag
from fewshot_tf.reports.classifier.gallery import GALLERY, gallery_file
from fewshot_tf.reports.classifier.map_pictures import MapFolder
from fewshot_tf.reports.classifier.prediction_table import PREDICTION_TABLE
from fewshot_tf.reports.classifier.sorted_copies import check_sorting_folder, is_within
from pipelines.errors import UserError, some_of
from pipelines.progress import log, progress_bar
from pipelines.walk import has_picture_ending

__all__ = ["main"]

LEAST_TO_JUDGE = 3


def main(argv: Sequence[str] | None = None) -> int:
    parser = Parser("predict", __doc__)
    add = parser.add_argument
    add("model", metavar="MODEL", type=user_path, help="the --out of a `fit` command")
    add("paths", metavar="PATH", type=user_path, nargs="+", help="pictures, or folders of them")
    add("--csv", metavar="FILE", type=user_path, help="write the results there, not as a table")
    add("--json", action="store_true", help="print the results as JSON")
    add("--html", metavar="FILE", type=user_path, help="also write a gallery of the pictures")
    add("--sort-into", metavar="DIR", type=user_path, help="copy each picture into its label's folder there")
    add("--maps", metavar="DIR", type=user_path, help="draw where each answer comes from, and add x and y")
    add_overwrite_flag(parser)
    add_unknown_flag(parser)
    add_import_flag(parser)
    return run_command(parser, _predict, argv)


def _predict(arguments: argparse.Namespace) -> None:
    strictness = strictness_of(arguments.unknown)
    read_description(arguments.model)
    pictures = _pictures(arguments.paths, arguments.sort_into, arguments.maps)
    _check_outputs(arguments)
    maps = None
    if arguments.maps:
        maps = MapFolder(arguments.maps, [picture.content for picture in pictures], arguments.overwrite)
    classifier = Classifier.load(arguments.model)
    forms = _forms(arguments, classifier, pictures)
    tally = _Tally(least_familiarity=classifier.head.threshold(DEFAULT_STRICTNESS))
    with prediction_output.all_of(forms) as write, progress_bar("Labelling", len(pictures), "picture") as bar:
        answers = classifier.answers(pictures, strictness, maps=bool(maps))
        for picture, answer in zip(pictures, answers, strict=True):
            if maps:
                answer = maps.written(picture.content, classifier.encoder.framing, answer)
            prediction = answer.prediction
            if prediction.error:
                log.warning("%s cannot be read: %s.", printable(prediction.path), prediction.error)
            tally.add(prediction)
            write(answer)
            bar.update()
        if not tally.readable:
            raise UserError("No picture could be read. Replace the files named above, or name others.")

    outputs = (arguments.csv, arguments.html, arguments.sort_into, arguments.maps)
    written = "".join(f" Wrote {output}." for output in outputs if output)
    if written or len(pictures) > 1:
        log.info("%s.%s", tally, written)
    if tally.readable >= LEAST_TO_JUDGE and 2 * tally.unfamiliar > tally.readable:
        log.warning(
            "Most of these pictures (%d of %d) are unlike the examples. If they do show the classes, they "
            "differ in light, place or camera: add a few as examples. `suggest --model` picks them.",
            tally.unfamiliar,
            tally.readable,
        )


class _Tally:
    def __init__(self, least_familiarity: float) -> None:
        self._least_familiarity = least_familiarity
        self._kinds = Counter[str]()
        self.readable = 0
        self.unfamiliar = 0
        self._for_review = 0

    def add(self, prediction: Prediction) -> None:
        self._for_review += bool(prediction.review)
        if prediction.error:
            self._kinds["unreadable"] += 1
            return
        self._kinds["labelled" if prediction.known else "unknown"] += 1
        self.readable += 1
        if prediction.familiarity is not None and prediction.familiarity < self._least_familiarity:
            self.unfamiliar += 1

    def __str__(self) -> str:
        kinds = ", ".join(f"{count:,} {kind}" for kind, count in sorted(self._kinds.items()))
        return f"{kinds}; {self._for_review:,} for review" if self._for_review else kinds


def _pictures(paths: list[Path], sort_into: Path | None, maps: Path | None) -> list[PictureInput]:
    missing = [str(path) for path in paths if not path.exists()]
    if missing:
        raise UserError(f"There is no file or folder {some_of(missing, 3)}. Check the path.")
    pictures = list(picture_inputs(paths))
    if sort_into:
        check_sorting_folder(sort_into, paths)
        pictures = [picture for picture in pictures if not is_within(picture.content, sort_into)]
    if maps:
        for path in paths:
            if is_within(path, maps):
                raise UserError(f"{maps} holds the pictures of {path}. Choose a new folder for --maps.")
        pictures = [picture for picture in pictures if not is_within(picture.content, maps)]
    if not pictures:
        places = some_of([str(path) for path in paths], 3)
        raise UserError(f"There are no pictures in {places}. Name another folder.")
    return pictures


def _check_outputs(arguments: argparse.Namespace) -> None:
    outputs = [Output("--csv", arguments.csv, PREDICTION_TABLE), Output("--html", arguments.html, GALLERY)]
    for flag, file, _ in outputs:
        if file and (file.is_dir() or has_picture_ending(file.name)):
            example = f"labels.{flag.removeprefix('--')}"
            raise UserError(f"{flag} names a file to write, such as {example}, and {file} will not do.")
    check_outputs(outputs, arguments.overwrite)


def _forms(
    arguments: argparse.Namespace, classifier: Classifier, pictures: list[PictureInput]
) -> list[prediction_output.Form]:
    has_review = classifier.review_rule is not None
    extra_fields = ["review"] if has_review else []
    if arguments.maps:
        extra_fields += ["x", "y", "map"]
    forms: list[prediction_output.Form] = []
    if arguments.csv:
        forms.append(prediction_output.csv_file(arguments.csv, extra_fields))
    if arguments.html:
        forms.append(gallery_file(arguments.html))
    if arguments.sort_into:
        forms.append(prediction_output.sorted_copies(arguments.sort_into))
    if arguments.json:
        forms.append(prediction_output.json_list(extra_fields))
    elif not arguments.csv:
        paths = [picture.name for picture in pictures]
        labels = classifier.classes + classifier.example_set.classes  # an example's label may join several
        forms.append(prediction_output.table(paths, labels, has_review, bool(arguments.maps)))
    return forms


if __name__ == "__main__":
    sys.exit(main())
