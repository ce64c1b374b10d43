"""`--group`, which the commands that read labelled pictures for a classifier share."""

from fewshot_tf.cli.command import Parser


def add_group_flag(parser: Parser) -> None:
    parser.add_argument(
        "--group",
        metavar="COLUMN",
        help="the table's column that says which pictures show the same part, site or patient",
    )
