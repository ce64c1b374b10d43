"""The one rule for files that a user names as outputs: without --overwrite, nothing of theirs is replaced."""

import os
from collections.abc import Callable, Collection, Sequence
from pathlib import Path
from typing import NamedTuple

from fewshot_tf.cli.command import Parser
from pipelines.errors import UserError
from pipelines.storage import is_stream


class Output(NamedTuple):
    flag: str
    path: Path | None
    """None where the flag was not given."""
    is_earlier_output: Callable[[Path], bool]
    """Whether an existing file is a plain output of the same kind."""
    otherwise: str = "exists, and is no earlier output of this kind"


def user_path(text: str) -> Path:
    return Path(text).expanduser()


def add_overwrite_flag(parser: Parser) -> None:
    parser.add_argument(
        "--overwrite", action="store_true", help="also replace files that are not plain earlier outputs"
    )


def check_outputs(outputs: Sequence[Output], overwrite: bool, inputs: Collection[Path] = ()) -> None:
    """Refuse, before the slow work, an output that cannot be written or would replace a user's file."""
    flags: dict[str, str] = {}
    read = {os.path.realpath(path) for path in inputs}
    for flag, path, is_earlier_output, otherwise in outputs:
        if path is None or is_stream(path):
            continue
        target = os.path.realpath(path)
        if flags.setdefault(target, flag) != flag:
            raise UserError(f"{flags[target]} and {flag} both name {path}. Give each a file of its own.")
        if path.is_dir():
            raise UserError(f"{flag} names a file to write, and {path} is a folder.")
        folder = next(parent for parent in Path(target).parents if parent.exists())
        if not folder.is_dir() or not os.access(folder, os.W_OK):
            raise UserError(f"Could not write {path}: {folder} is no writable folder. Choose another {flag}.")
        if overwrite or not path.exists() or not path.stat().st_size:
            continue
        if target in read:
            raise replacement_refused(flag, path, "is one of this command's inputs")
        if not is_earlier_output(path):
            raise replacement_refused(flag, path, otherwise)


def replacement_refused(flag: str, path: Path, reason: str) -> UserError:
    return UserError(f"{path} {reason}. Choose another {flag}, or pass --overwrite to replace it.")
