"""The files that a command's flags name as outputs. `pipelines.outputs` has the rule that they follow."""

import os
from collections.abc import Collection, Sequence
from pathlib import Path
from typing import NamedTuple

from fewshot_tf.cli.command import Parser
from pipelines.errors import UserError
from pipelines.outputs import check_file, is_stream, refusal


class Output(NamedTuple):
    flag: str
    path: Path | None
    """None where the flag was not given."""
    kind: str
    """The same that `output_file` is given."""


def user_path(text: str) -> Path:
    return Path(text).expanduser()


def add_overwrite_flag(parser: Parser) -> None:
    parser.add_argument(
        "--overwrite", action="store_true", help="also replace what is not an unchanged earlier output"
    )


def check_outputs(outputs: Sequence[Output], overwrite: bool, inputs: Collection[Path] = ()) -> None:
    """Refuse, before the slow work, an output that cannot be written or would replace a user's file."""
    flag_by_target: dict[str, str] = {}
    for flag, path, kind in outputs:
        if path is None or is_stream(path):
            continue
        target = os.path.realpath(path)
        first_flag = flag_by_target.setdefault(target, flag)
        if first_flag != flag:
            raise UserError(f"{first_flag} and {flag} both name {path}. Give each a file of its own.")
        argument = flag.removeprefix("--").replace("-", "_")
        if not overwrite and path.is_file() and any(os.path.realpath(read) == target for read in inputs):
            raise refusal(path, "is one of this command's inputs", argument)
        check_file(path, kind, overwrite=overwrite, argument=argument)
