"""The one exception that means "the input is wrong", and wording shared by its messages."""

import difflib
from collections.abc import Collection, Iterable, Sequence


class UserError(Exception):
    """A mistake that the user can mend. The message names the cause and the remedy.

    It names arguments in backticks, as `way` or `head="ridge"`, which the commands show as flags.

    Examples:
        >>> try:
        ...     fs.make_config(method="mler")
        ... except fs.UserError as error:
        ...     print(error)
        Unknown method 'mler'. Did you mean 'melr'?
    """


def unknown_name(kind: str, name: str, known: Iterable[str]) -> UserError:
    """An error for a misspelt name that suggests the nearest one, or else lists them all."""
    names = list(known)
    nearest = difflib.get_close_matches(name.lower(), names, n=1)
    remedy = f"Did you mean '{nearest[0]}'?" if nearest else f"Choose from: {', '.join(names)}."
    return UserError(f"Unknown {kind} '{name}'. {remedy}")


def one_of(kind: str, name: str, known: Collection[str]) -> str:
    """The name, if it is a known one."""
    if name not in known:
        raise unknown_name(kind, str(name), known)
    return name


def some_of(items: Sequence[str], limit: int = 10) -> str:
    """The first items, and a count of the rest."""
    rest = f" and {len(items) - limit:,} more" if len(items) > limit else ""
    return ", ".join(items[:limit]) + rest
