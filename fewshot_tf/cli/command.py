"""The frame around every command: results on stdout, notes on stderr, exit 2 for a user's mistake."""

import argparse
import io
import itertools
import logging
import os
import sys
from collections.abc import Callable, Sequence
from typing import Any, NoReturn

from tqdm.contrib.logging import logging_redirect_tqdm

from fewshot_tf.cli.flag_names import with_flags
from fewshot_tf.cli.import_flag import import_named_modules
from fewshot_tf.cli.quiet import quieten_tensorflow
from pipelines.errors import UserError, unknown_name
from pipelines.progress import log

USER_MISTAKE, INTERRUPTED, PIPE_CLOSED = 2, 130, 141


class Parser(argparse.ArgumentParser):
    """An argument parser whose errors are one line, and which suggests the nearest flag."""

    def __init__(self, verb: str, description: str | None) -> None:
        super().__init__(prog=f"fewshot-tf {verb}", description=description, allow_abbrev=False)

    def error(self, message: str) -> NoReturn:
        raise UserError(f"{message[0].upper()}{message[1:]}. See '{self.prog} --help'.")

    @property
    def flags(self) -> list[str]:
        return [flag for flag in self._option_string_actions if flag.startswith("--")]

    def parse_args(self, args: Any = None, namespace: Any = None) -> Any:
        words = sys.argv[1:] if args is None else list(args)
        for word in itertools.takewhile(lambda word: word != "--", words):
            flag = word.partition("=")[0]
            if flag.startswith("--") and flag not in self.flags:
                raise unknown_name("flag", flag, self.flags)
        return super().parse_args(words, namespace)


class _FlagFormatter(logging.Formatter):
    def __init__(self, flags: Sequence[str]) -> None:
        super().__init__()
        self.flags = flags

    def format(self, record: logging.LogRecord) -> str:
        return with_flags(super().format(record), self.flags)


def at_least(minimum: int) -> Callable[[str], int]:
    """An argparse type for whole numbers."""

    def whole_number(text: str) -> int:
        if not text.isdecimal() or not minimum <= int(text) < 2**31:
            raise argparse.ArgumentTypeError(f"needs a whole number of at least {minimum}, not '{text}'")
        return int(text)

    return whole_number


def run_command(
    parser: Parser, action: Callable[[argparse.Namespace], int | None], argv: Sequence[str] | None
) -> int:
    """Parse the flags, run the action, and return the exit code."""
    quieten_tensorflow()
    if isinstance(sys.stdout, io.TextIOWrapper):  # a narrow encoding must not lose the results
        sys.stdout.reconfigure(errors="backslashreplace")
    level, propagate = log.level, log.propagate
    notes = logging.StreamHandler()
    notes.setFormatter(_FlagFormatter(parser.flags))
    log.addHandler(notes)
    log.setLevel(logging.INFO)
    log.propagate = False
    try:
        with logging_redirect_tqdm([log]):
            arguments = parser.parse_args(argv)
            import_named_modules(arguments)
            return action(arguments) or 0
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return PIPE_CLOSED
    except UserError as error:
        print(f"error: {with_flags(str(error), parser.flags)}", file=sys.stderr)
    except OSError as error:
        print(f"error: {error}. Check the path, its permissions and the free space.", file=sys.stderr)
    except KeyboardInterrupt:
        print("Interrupted. Run the same command to continue.", file=sys.stderr)
        return INTERRUPTED
    finally:
        log.removeHandler(notes)
        log.setLevel(level)
        log.propagate = propagate
    return USER_MISTAKE
