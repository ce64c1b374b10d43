"""`--unknown`, which `predict` and `export` share."""

from fewshot_tf.classifier import DEFAULT_STRICTNESS
from fewshot_tf.cli.command import Parser


def add_unknown_flag(parser: Parser) -> None:
    parser.add_argument(
        "--unknown",
        metavar="off|STRICTNESS",
        default=DEFAULT_STRICTNESS,
        help="the share of the classes' own pictures that may be called unknown, from 0 to 1; "
        f"more turns away more strangers (default: {DEFAULT_STRICTNESS})",
    )
