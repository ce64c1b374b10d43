"""From a cell to the path that its writer meant."""

import os
import posixpath
import re
from urllib.parse import unquote

# A picture's address in Label Studio or in a bucket. Nothing is fetched: its file is looked for on disk.
ADDRESS = re.compile(r"(?:.*/data/local-files/\?d=|\w\w+://[^/]*|(?=/data/upload/))([^?#]*).*")
FORMULA_GUARD = re.compile(r"^'(?=\s*[=+\-@])")


def written_path(cell: str) -> str:
    """With forward slashes, and without what makes it an address."""
    if address := ADDRESS.fullmatch(cell):
        cell = unquote(address[1])
    path = posixpath.normpath(unguarded(cell).replace("\\", "/"))
    return os.path.expanduser(path) if path.startswith("~/") else path


def unguarded(cell: str) -> str:
    """Without the apostrophe that keeps a spreadsheet from running `+ve` as a formula."""
    return FORMULA_GUARD.sub("", cell)
