"""Teach a saved classifier further examples, new classes and corrections. The version before is kept.

A picture that is an example already gets its new label in place of the old one.
"""

import argparse
import json
import shlex
import sys
from collections.abc import Sequence
from pathlib import Path

from fewshot_tf.classifier import Classifier, ExampleSet, editing, previous_version, save_next_version
from fewshot_tf.cli.command import Parser, run_command
from fewshot_tf.cli.fit_summary import fit_summary
from fewshot_tf.cli.group_flag import add_group_flag
from fewshot_tf.cli.import_flag import add_import_flag
from fewshot_tf.cli.outputs import user_path
from pipelines.errors import UserError, some_of
from pipelines.progress import log
from pipelines.walk import has_picture_ending, is_litter

__all__ = ["main"]


def main(argv: Sequence[str] | None = None) -> int:
    parser = Parser("add", __doc__)
    add = parser.add_argument
    add("model", metavar="MODEL", type=user_path, help="the --out of a `fit` command")
    add("sources", metavar="SOURCE", type=user_path, nargs="*", help="class folders, a table or a zip")
    add("--label", metavar="CLASS", help="each SOURCE is a picture, or a folder of pictures, of this class")
    add("--undo", action="store_true", help="go back to the version before; a second --undo returns")
    add_group_flag(parser)
    add("--skip-unreadable", action="store_true", help="leave out files that cannot be read as pictures")
    add("--json", action="store_true", help="print the report as JSON")
    add_import_flag(parser)
    return run_command(parser, _run, argv)


def _run(arguments: argparse.Namespace) -> None:
    if bool(arguments.sources) == arguments.undo:
        raise UserError("Name the pictures to learn, or else pass --undo. See 'fewshot-tf add --help'.")
    missing = [str(source) for source in arguments.sources if not source.exists()]
    if missing:
        raise UserError(f"There is no file or folder {some_of(missing, 3)}. Check the path.")
    model = arguments.model
    with editing(model) as current:
        classifier = _undo(model) if arguments.undo else _learn(current, arguments)
    print(
        json.dumps(classifier.report, indent=2) if arguments.json else fit_summary(classifier.report, model)
    )


def _undo(model: Path) -> Classifier:
    classifier = previous_version(model)
    save_next_version(classifier, model, overwrite=True)
    log.info("Went back to the version before. The same command undoes that.")
    return classifier


def _learn(classifier: Classifier, arguments: argparse.Namespace) -> Classifier:
    before = classifier.example_set
    for source in arguments.sources:
        try:
            classifier.add(
                source, arguments.label, skip_unreadable=arguments.skip_unreadable, group=arguments.group
            )
        except UserError as error:
            if arguments.label is None and _holds_only_pictures(source):
                raise UserError(f"{error} Or give the class of {source} with --label.") from error
            raise
    after = classifier.example_set
    if _content(after) == _content(before):
        log.info("All of these are examples already, so nothing has changed.")
        return classifier
    save_next_version(classifier, arguments.model)
    added = set(after.digests) - set(before.digests)
    corrected = {digest for digest, _ in _labelled(after) - _labelled(before)} - added
    log.info(
        "New examples: %d. Corrected labels: %d. To go back: fewshot-tf add %s --undo",
        len(added),
        len(corrected),
        shlex.quote(str(arguments.model)),
    )
    return classifier


def _holds_only_pictures(source: Path) -> bool:
    files = list(source.iterdir()) if source.is_dir() else [source]
    return all(has_picture_ending(file.name) or is_litter(file.name) for file in files)


def _labelled(examples: ExampleSet) -> set[tuple[str, str]]:
    return set(zip(examples.digests, examples.labels, strict=True))


def _content(examples: ExampleSet) -> set[tuple[str, str, str]]:
    return set(zip(examples.digests, examples.labels, examples.groups, strict=True))


if __name__ == "__main__":
    sys.exit(main())
