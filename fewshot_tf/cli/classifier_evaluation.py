"""`evaluate MODEL --data LABELLED`: a classifier's figures on pictures that it has not learnt."""

import argparse
import json
from pathlib import Path
from typing import Any

from fewshot_tf.classifier import (
    DEFAULT_STRICTNESS,
    JOURNAL_FILE,
    Classifier,
    is_classifier,
    list_examples,
    pictures_to_score,
    read_description,
    score_pictures,
    strictness_of,
)
from fewshot_tf.cli.command import Parser
from fewshot_tf.cli.outputs import Output, check_outputs, user_path
from fewshot_tf.cli.terminal import printable
from fewshot_tf.cli.unknown_flag import add_unknown_flag
from fewshot_tf.reports.classifier.mistakes import TEST_PAGE, MistakesPage
from fewshot_tf.reports.tables import STYLES, TextTable
from pipelines.errors import UserError, some_of
from pipelines.progress import log

TEST_FORMAT = 1
MOST_CLASSES_IN_MATRIX, CONFUSIONS_SHOWN = 12, 15
OWN_ARGUMENTS = {"runs", "modules", "data", "json", "format", "html", "unknown", "overwrite"}


def add_classifier_flags(parser: Parser) -> None:
    parser.add_argument(
        "--html", type=user_path, metavar="FILE", help="for a classifier: write a page with its mistakes"
    )
    add_unknown_flag(parser)


def names_classifier(arguments: argparse.Namespace) -> bool:
    folders = map(user_path, arguments.runs)
    if any(is_classifier(folder) or (folder / JOURNAL_FILE).is_file() for folder in folders):
        return True
    if arguments.html or arguments.unknown != DEFAULT_STRICTNESS:
        raise UserError(
            "--html and --unknown need a classifier from `fit`. For a page of runs, use `report`."
        )
    return False


def evaluate_classifier(arguments: argparse.Namespace, parser: Parser) -> None:
    strictness, model = strictness_of(arguments.unknown), _model(arguments, parser)
    listed = list_examples(arguments.data, None)
    if len(tests := pictures_to_score(listed)) < len(listed):
        log.info("Scoring the test part: %d of the %d pictures.", len(tests), len(listed))
    inputs = [user_path(arguments.data), *(one.picture.content for one in listed)]
    check_outputs([Output("--html", arguments.html, TEST_PAGE)], arguments.overwrite, inputs)
    classifier, page = Classifier.load(model), MistakesPage()
    if not (labels := {one.label for one in tests}) & set(classifier.class_numbers):
        raise UserError(
            f"{arguments.data} has the classes {some_of(sorted(labels), 5)}, and the classifier has "
            f"{some_of(classifier.classes, 5)}. Give the test's classes the classifier's names."
        )
    scores = score_pictures(classifier, tests, strictness, page.add if arguments.html else None)
    if not (summary := scores.summary()):
        raise UserError(
            f"No picture of the classifier's classes could be read. Check those in {arguments.data}."
        )
    figures = {"format": TEST_FORMAT, **summary, **scores.details(), "warnings": scores.warnings}
    if arguments.html:
        page.write(arguments.html, figures)
        log.info("Wrote %s.", arguments.html)
    print(json.dumps(figures, indent=2) if arguments.json else _text(figures, arguments.format))


def _model(arguments: argparse.Namespace, parser: Parser) -> Path:
    if len(arguments.runs) > 1:
        raise UserError("A classifier is evaluated alone. Name one folder.")
    read_description(model := user_path(arguments.runs[0]))
    given = {name for name, value in vars(arguments).items() if value != parser.get_default(name)}
    if idle := sorted(given - OWN_ARGUMENTS):
        flag = "--head" if idle[0] == "heads" else "--" + idle[0].replace("_", "-")
        raise UserError(f"{flag} is for the episodes of runs, and {model} is a classifier. Drop it.")
    if not arguments.data:
        raise UserError(
            f"{model} is a classifier. Name labelled pictures that it has not learnt with --data."
        )
    return model


def _text(figures: dict[str, Any], style: str) -> str:
    as_table, as_note = STYLES[style]
    lines = [
        f"Accuracy: {_share(figures, 'accuracy', 'interval')}, on {figures['pictures']:,} pictures",
        f"Balanced accuracy: {_share(figures, 'balanced_accuracy', 'balanced_interval')}",
        *(
            f"Called unknown: {_share(one, 'share', 'interval')} of {one['of']:,} pictures of {whose} classes"
            for whose, one in zip(("its", "other"), figures["called_unknown"].values(), strict=True)
            if one
        ),
        "Intervals are 95%. In the accuracies, each picture counts as its likeliest class.",
        *(f"Warning: {warning}" for warning in figures["warnings"]),
    ]
    tables = [_classes(figures), _confusion(figures), _calibration(figures["calibration"])]
    notes = "\n".join(as_note(printable(line)) for line in lines)
    return "\n\n".join([notes, *(as_table(table) for table in tables if table.rows)])


def _classes(figures: dict[str, Any]) -> TextTable:
    kinds = ("precision", "recall")
    rows = [
        [printable(name), str(one["pictures"]), *(_share(one, kind, f"{kind}_interval") for kind in kinds)]
        for name, one in figures["per_class"].items()
    ]
    return TextTable("Classes", ["class", "pictures", *kinds], rows)


def _confusion(figures: dict[str, Any]) -> TextTable:
    names, matrix = [printable(name) for name in figures["classes"]], figures["confusion"]
    if len(names) <= MOST_CLASSES_IN_MATRIX:
        rows = [[name, *map(str, row)] for name, row in zip(names, matrix, strict=True)]
        return TextTable("Confusion: a row's pictures were taken for the column's class", ["", *names], rows)
    pairs = sorted((-n, own, other) for own, row in enumerate(matrix) for other, n in enumerate(row) if n)
    rows = [[names[own], names[other], str(-n)] for n, own, other in pairs if own != other]
    caption = "Commonest confusions (--json has the whole matrix)"
    return TextTable(caption, ["class", "taken for", "pictures"], rows[:CONFUSIONS_SHOWN])


def _calibration(calibration: dict[str, Any]) -> TextTable:
    rows = [
        [
            f"{low} to {high}%",
            str(one["pictures"]),
            f"{one['confidence']:.1f}%",
            _share(one, "accuracy", "interval"),
        ]
        for one in calibration["bins"]
        for low, high in [one["range"]]
    ]
    caption = f"Calibration: confidence is {calibration['error']:.1f} points from accuracy, on average"
    return TextTable(caption, ["confidence", "pictures", "mean", "right"], rows)


def _share(figures: dict[str, Any], value: str, interval: str) -> str:
    return (
        "-"
        if figures[value] is None
        else "{:.1f}% ({:.1f} to {:.1f})".format(figures[value], *figures[interval])
    )
