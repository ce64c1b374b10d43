"""Find out which of a classifier's answers need no checking, from labelled pictures that it has not learnt.

It stores thresholds that meet a bound with 95% confidence. `predict` then marks the other answers for review.
"""

import argparse
import json
import sys
from collections.abc import Sequence

from fewshot_tf.classifier import editing
from fewshot_tf.cli.command import Parser, run_command
from fewshot_tf.cli.group_flag import add_group_flag
from fewshot_tf.cli.import_flag import add_import_flag
from fewshot_tf.cli.outputs import user_path
from fewshot_tf.cli.score_text import promise_in_words, review_lines

__all__ = ["main"]


def main(argv: Sequence[str] | None = None) -> int:
    parser = Parser("calibrate", __doc__)
    add = parser.add_argument
    add("model", metavar="MODEL", type=user_path, help="the --out of a `fit` command")
    add("--data", metavar="LABELLED", type=user_path, required=True, help="class folders, a table or a zip")
    bound = parser.add_mutually_exclusive_group(required=True).add_argument
    bound("--max-error", metavar="E", type=_share, help="the share of accepted answers that may be wrong")
    bound("--max-miss", metavar="M", type=_share, help="the share of defects that may be accepted as good")
    add("--good", metavar="CLASS", help="for --max-miss, the class that is no defect")
    add_group_flag(parser)
    add("--json", action="store_true", help="print the figures as JSON")
    add_import_flag(parser)
    return run_command(parser, _calibrate, argv)


def _share(text: str) -> float:
    try:
        return float(text.removesuffix("%")) / 100 if text.endswith("%") else float(text)
    except ValueError:
        raise argparse.ArgumentTypeError(f"needs a share such as 0.05 or 5%, not '{text}'") from None


def _calibrate(arguments: argparse.Namespace) -> None:
    with editing(arguments.model) as classifier:
        figures = classifier.calibrate(
            arguments.data,
            max_error=arguments.max_error,
            max_miss=arguments.max_miss,
            good=arguments.good,
            group=arguments.group,
        )
        classifier.save(arguments.model)
    if arguments.json:
        print(json.dumps(figures, indent=2))
        return
    print(f"With 95% confidence, {promise_in_words(figures)}, on new pictures like these.")
    print(*review_lines(figures), sep="\n")
    print("Saved. `predict`, `serve` and new exports now give `review`.")


if __name__ == "__main__":
    sys.exit(main())
