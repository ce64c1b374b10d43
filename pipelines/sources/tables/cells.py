"""What a table's headings and cells mean, each on its own."""

import os
import posixpath
import re
from collections.abc import Sequence
from urllib.parse import unquote

from pipelines.walk import has_picture_ending, portable

# How far down a table its header may stand.
HEAD_ROWS = 100
# Headings are compared in lower case, without spaces and punctuation.
PATH_HEADING = re.compile(r"((image|img|picture|photo)(file)?|file)(path|name)?s?|paths?")
ID_HEADING = re.compile(r"(image|img|picture|photo|file)?(id|idcode|name)")
LABEL_HEADING = re.compile(r"(class)?label(name)?s?|class(es|name)?|category(name)?|species|breed|target")
# A picture's address in Label Studio or in a bucket. Nothing is fetched: its file is looked for on disk.
ADDRESS = re.compile(r"(?:.*/data/local-files/\?d=|\w\w+://[^/]*|(?=/data/upload/))([^?#]*).*")
FORMULA_GUARD = re.compile(r"^'(?=\s*[=+\-@])")
# As in #NUM!, #DIV/0!, #¿NOMBRE? and #N/A: spreadsheets translate them.
FORMULA_ERROR = re.compile(r"#\S[\w/. ]*[!?]|#(\w/\w|NV|GETTING_DATA|#+)|Err:5\d\d")
MARKED = re.compile(r"1([.,]0+)?(e[+-]?0+)?|true|yes|x", re.IGNORECASE)
NOT_MARKED = re.compile(r"0([.,]0+)?(e[+-]?0+)?|false|no|", re.IGNORECASE)


def plain_heading(heading: str) -> str:
    return re.sub(r"[\W_]", "", heading.lower())


def known_headings(cells: Sequence[str]) -> int:
    """How many of the cells are headings of paths, ids or labels."""
    kinds = (PATH_HEADING, ID_HEADING, LABEL_HEADING)
    return sum(any(kind.fullmatch(heading) for kind in kinds) for heading in map(plain_heading, cells))


def names_picture(cells: Sequence[str]) -> bool:
    return any(has_picture_ending(cell.strip()) for cell in cells)


def written_path(cell: str) -> str:
    """The path that the cell's writer meant: with forward slashes, and without what makes it an address."""
    address = ADDRESS.fullmatch(cell)
    if address:
        cell = unquote(address[1])
    path = posixpath.normpath(FORMULA_GUARD.sub("", cell).replace("\\", "/"))
    return os.path.expanduser(path) if path.startswith("~/") else path


def written_label(cell: str) -> str:
    """Without spare spaces, or the apostrophe that keeps a spreadsheet from running `+ve` as a formula."""
    return portable(" ".join(FORMULA_GUARD.sub("", cell).split()))


def is_formula_error(cell: str) -> bool:
    return bool(FORMULA_ERROR.fullmatch(cell)) and cell == cell.upper().replace("ERR:", "Err:")


def is_marked(cell: str) -> bool:
    return bool(MARKED.fullmatch(cell))


def is_yes_or_no(cell: str) -> bool:
    return is_marked(cell) or bool(NOT_MARKED.fullmatch(cell))
