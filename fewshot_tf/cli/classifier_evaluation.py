"""`evaluate MODEL --data LABELLED` tests a classifier, and `evaluate OLD NEW` compares two."""

import argparse
import json
from pathlib import Path
from typing import Any

from fewshot_tf.classifier import (
    DEFAULT_STRICTNESS,
    JOURNAL_FILE,
    Classifier,
    LabelledPicture,
    Scores,
    is_classifier,
    is_multi_label,
    list_examples,
    paired_scores,
    pictures_to_score,
    read_description,
    review_figures,
    score_pictures,
    strictness_of,
)
from fewshot_tf.cli import score_text
from fewshot_tf.cli.command import Parser
from fewshot_tf.cli.flag_names import flag_of
from fewshot_tf.cli.group_flag import add_group_flag
from fewshot_tf.cli.outputs import Output, check_outputs, user_path
from fewshot_tf.cli.unknown_flag import add_unknown_flag
from fewshot_tf.reports.classifier.score_pages import TEST_PAGE, ScorePage
from pipelines.errors import UserError, some_of
from pipelines.progress import log

TEST_FORMAT = 1
CLASSIFIER_ARGUMENTS = {"runs", "modules", "data", "json", "format", "html", "unknown", "group", "overwrite"}


def add_classifier_flags(parser: Parser) -> None:
    parser.add_argument(
        "--html", type=user_path, metavar="FILE", help="for a classifier: write a page with its mistakes"
    )
    add_unknown_flag(parser)
    add_group_flag(parser)


def names_classifier(arguments: argparse.Namespace) -> bool:
    folders = map(user_path, arguments.runs)
    if any(is_classifier(folder) or (folder / JOURNAL_FILE).is_file() for folder in folders):
        return True
    if arguments.html or arguments.group or arguments.unknown != DEFAULT_STRICTNESS:
        raise UserError(
            "--html, --group and --unknown need a classifier from `fit`. For a page of runs, use `report`."
        )
    return False


def evaluate_classifier(arguments: argparse.Namespace, parser: Parser) -> None:
    strictness = strictness_of(arguments.unknown)
    models = _models(arguments, parser)
    listed = list_examples(arguments.data, group=arguments.group, multi_label=_are_multi_label(models))
    tests = pictures_to_score(listed)
    if len(tests) < len(listed):
        log.info("Scoring the test part: %d of the %d pictures.", len(tests), len(listed))
    inputs = [user_path(arguments.data), *(labelled.picture.content for labelled in listed)]
    check_outputs([Output("--html", arguments.html, TEST_PAGE)], arguments.overwrite, inputs)
    classifiers = [Classifier.load(model) for model in models]
    for classifier in classifiers:
        _check_classes(classifier, tests, arguments.data)

    all_scores = [score_pictures(classifier, tests, strictness) for classifier in classifiers]
    page = ScorePage(arguments.html, classifiers[-1], strictness) if arguments.html else None
    if len(models) == 2:
        figures, text = _compare(models, all_scores, page, arguments.format)
    else:
        figures, text = _test(classifiers[0], all_scores[0], page, arguments.format)
    if page:
        log.info("Wrote %s.", page.path)
    print(json.dumps({"format": TEST_FORMAT, **figures}, indent=2) if arguments.json else text)


def _test(
    classifier: Classifier, scores: Scores, page: ScorePage | None, style: str
) -> tuple[dict[str, Any], str]:
    """The figures, and the same as text."""
    summary = scores.summary()
    if not summary:
        reasons = " ".join(scores.left_out)
        raise UserError(f"No picture of the classifier's classes is left to test it on. {reasons}")
    figures = {**summary, "warnings": scores.warnings()}
    if classifier.review_rule:
        figures["review"] = review_figures(classifier.review_rule, scores.sample())
    if scores.is_one_class:
        if page:
            page.write_inspection(scores, figures)
        return figures, score_text.inspection_text(figures, style)
    if scores.is_multi_label:
        if page:
            page.write_mistakes(scores, figures)
        return figures, score_text.label_set_text(figures, style)
    figures |= scores.details()
    if page:
        page.write_mistakes(scores, figures)
    return figures, score_text.accuracy_text(figures, style)


def _compare(
    models: list[Path], all_scores: list[Scores], page: ScorePage | None, style: str
) -> tuple[dict[str, Any], str]:
    paired = paired_scores(*all_scores)
    figures = paired.figures
    for version, model in zip(("old", "new"), models, strict=True):
        figures[version]["path"] = str(model)
    if page:
        page.write_comparison(paired, score_text.verdict(figures))
    return figures, score_text.comparison_text(figures, style)


def _models(arguments: argparse.Namespace, parser: Parser) -> list[Path]:
    models = [user_path(name) for name in arguments.runs]
    if len(models) > 2:
        raise UserError("Name one classifier to test, or two to compare.")
    for model in models:
        read_description(model)
    given = {name for name, value in vars(arguments).items() if value != parser.get_default(name)}
    idle = sorted(given - CLASSIFIER_ARGUMENTS)
    if idle:
        flag = "--head" if idle[0] == "heads" else flag_of(idle[0])
        raise UserError(f"{flag} is for the episodes of runs, and {models[0]} is a classifier. Drop it.")
    if not arguments.data:
        raise UserError(
            f"{models[0]} is a classifier. Name labelled pictures that it has not learnt with --data."
        )
    return models


def _are_multi_label(models: list[Path]) -> bool:
    kinds = {is_multi_label(model) for model in models}
    if len(kinds) > 1:
        raise UserError("Only one of the two gives several labels a picture. Test each on its own.")
    return kinds.pop()


def _check_classes(classifier: Classifier, tests: list[LabelledPicture], data: str) -> None:
    labels = {test.label for test in tests}
    if not classifier.multi_label and labels.isdisjoint(classifier.class_numbers):
        raise UserError(
            f"{data} has the classes {some_of(sorted(labels), 5)}, and the classifier has "
            f"{some_of(classifier.classes, 5)}. Give the test's classes the classifier's names."
        )
