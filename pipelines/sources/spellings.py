"""Labels that were probably not meant as classes of their own: near spellings, and several in one cell."""

import re
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Collection

from pipelines.errors import some_of
from pipelines.progress import log

NUMBER = re.compile(r"\+?0*(\d+?)(?:[.,]0*|([.,]\d*[1-9])0*)?")
LIST_ITEM = r"""'[^']*'|"[^"]*"|\d++"""
WRITTEN_LIST = re.compile(rf"\[\s*(({LIST_ITEM})[\s,]*)*]")  # as pandas saves a column of lists
DOUBTFUL_SEPARATORS = (r"[;,|/+&]| and ", r"\s")


def warn_of_doubtful_labels(labels: Collection[str]) -> None:
    spellings = defaultdict(list)
    for label in sorted(labels):
        spellings[normal_form(label)].append(f"'{label}'")
    near = [" and ".join(group) for group in spellings.values() if len(group) > 1]
    if near:
        log.warning(
            "These labels differ only in letter case or spelling, and count as separate classes: %s. "
            "Spell them alike if they are one.",
            some_of(near),
        )
    joined = [f"'{label}'" for label in sorted(labels) if _joins_classes(label, spellings.keys())]
    if joined:
        log.warning(
            "These labels seem to name several classes, but a picture has one class, so each counts as a "
            "class of its own: %s. Keep one label for each picture, unless that is meant.",
            some_of(joined),
        )


def normal_form(label: str) -> str:
    """The same text for labels that are spelt nearly alike."""
    text = unicodedata.normalize("NFKC", label).casefold().strip(" .。")
    number = NUMBER.fullmatch(text)
    if number:
        return number[1] + (number[2] or "").replace(",", ".")
    return re.sub(r"(?<=[^\W\d])[\s_-]+(?=\w)", "", text)


def split_joined_labels(cells: Collection[str], are_expected: bool) -> dict[str, list[str]]:
    """The classes in each cell, if the cells join classes, as `crack;rust` and `['crack', 'rust']` do.

    A class's name may hold a comma or a space, so these separate only where several labels `are_expected`.
    """
    if all(WRITTEN_LIST.fullmatch(cell) for cell in cells):
        return {cell: [item.strip("'\"") for item in re.findall(LIST_ITEM, cell)] for cell in cells}
    for separator in ";|, " if are_expected else ";|":
        parts = {cell: [part.strip() for part in cell.split(separator) if part.strip()] for cell in cells}
        joined = [classes for classes in parts.values() if len(classes) > 1]
        if separator == " ":
            is_separator = any(all(part in cells for part in classes) for classes in joined)
        elif are_expected and separator != ",":
            is_separator = bool(joined)
        elif are_expected:
            cell_counts = Counter(part for classes in parts.values() for part in set(classes))
            is_separator = any(cell_counts[part] > 1 for classes in joined for part in classes)
        else:
            is_separator = any(part in cells for classes in joined for part in classes)
        if is_separator:
            return parts
    return {}


def _joins_classes(label: str, classes: Collection[str]) -> bool:
    for separator in DOUBTFUL_SEPARATORS:
        parts = [normal_form(part.strip(" []'\"")) for part in re.split(separator, label)]
        known = sum(part in classes for part in parts)
        if len(parts) > 1 and (known == len(parts) or (known and ";" in label)):
            return True
    return False
