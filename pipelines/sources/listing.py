"""What a folder or a table says about one file, and the words that name a split."""

from typing import NamedTuple

SPLIT_WORDS = {
    **dict.fromkeys(["train", "training"], "train"),
    **dict.fromkeys(["val", "valid", "validation", "validate", "dev"], "val"),
    **dict.fromkeys(["test", "testing"], "test"),
}


class ListedFile(NamedTuple):
    label: str
    name: str
    """Relative to the folder, or to the table."""
    path: str
    split: str | None = None
