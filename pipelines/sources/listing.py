"""What a folder or a table says about one file."""

from collections.abc import Sequence
from typing import NamedTuple

from pipelines.errors import some_of
from pipelines.progress import log

# What labelling tools call the pictures that nobody has labelled.
UNLABELLED = ("unlabeled", "unlabelled")


class ListedFile(NamedTuple):
    label: str
    name: str
    """Relative to the folder, or to the table."""
    path: str
    split: str | None = None


def warn_of_unlabelled(names: Sequence[str]) -> None:
    if names:
        log.warning("Left out the pictures that have no label (%d): %s.", len(names), some_of(names, 3))
