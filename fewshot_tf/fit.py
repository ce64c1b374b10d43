"""Make a classifier from a few photos of each class, and say how good it is.

Train and validation parts are learnt; a test part is only scored.
Embeddings are cached, so running it again after adding photos embeds only the new ones.
"""

import argparse
import json
import sys
from collections.abc import Sequence

from fewshot_tf.classifier import AUTO, HEAD_NAMES, Classifier, check_classifier_folder
from fewshot_tf.cli.backbone_flags import add_backbone_flags, backbone_options
from fewshot_tf.cli.command import Parser, run_command
from fewshot_tf.cli.fit_summary import fit_summary
from fewshot_tf.cli.group_flag import add_group_flag
from fewshot_tf.cli.outputs import user_path

__all__ = ["main"]


def main(argv: Sequence[str] | None = None) -> int:
    parser = Parser("fit", __doc__)
    add = parser.add_argument
    add(
        "photos",
        metavar="PHOTOS",
        nargs="?",
        help="a folder of class folders, a table of path and label (CSV, .xlsx, Label Studio), or a zip. "
        "A folder of one kind of picture makes the rest unknown",
    )
    add("--out", metavar="MODEL", type=user_path, required=True, help="the folder to save the classifier in")
    add("--overwrite", action="store_true", help="replace a classifier whose examples the new one lacks")
    add_group_flag(parser)
    add_backbone_flags(parser)
    add(
        "--names",
        metavar="A,B=WORDS",
        help="without PHOTOS, the classes; with them, other words for a class, as in 'NG=a scratched part'",
    )
    add(
        "--no-names", dest="names", action="store_false", default=None, help="leave the classes' names unread"
    )
    add("--multi-label", action="store_true", help="a picture may have several classes, or none")
    add("--finetune", action="store_true", help="train a few weights too, and keep them if that helps (slow)")
    add("--head", metavar="H", default=AUTO, help=f"{', '.join(HEAD_NAMES)} (default: {AUTO})")
    add("--skip-unreadable", action="store_true", help="leave out files that cannot be read as pictures")
    add("--json", action="store_true", help="print the report as JSON")
    return run_command(parser, _fit, argv)


def _fit(arguments: argparse.Namespace) -> None:
    out = arguments.out
    check_classifier_folder(out, overwrite=arguments.overwrite)
    options = {
        name: getattr(arguments, name)
        for name in ("head", "skip_unreadable", "names", "finetune", "group", "multi_label")
    }
    classifier = Classifier.fit(arguments.photos, **backbone_options(arguments), **options)
    classifier.save(out, overwrite=arguments.overwrite)
    print(json.dumps(classifier.report, indent=2) if arguments.json else fit_summary(classifier.report, out))


if __name__ == "__main__":
    sys.exit(main())
