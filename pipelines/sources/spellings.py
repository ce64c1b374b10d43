"""Warnings about labels that were probably not meant as classes of their own."""

import re
import unicodedata
from collections import defaultdict
from collections.abc import Collection

from pipelines.errors import some_of
from pipelines.progress import log

NUMBER = re.compile(r"\+?0*(\d+?)(?:[.,]0*|([.,]\d*[1-9])0*)?")
SEPARATORS = (r"[;,|/+&]| and ", r"\s")


def warn_of_doubtful_labels(labels: Collection[str]) -> None:
    spellings = defaultdict(list)
    for label in sorted(labels):
        spellings[normal_form(label)].append(f"'{label}'")
    if near := [" and ".join(group) for group in spellings.values() if len(group) > 1]:
        log.warning(
            "These labels differ only in letter case or spelling, and count as separate classes: %s. "
            "Spell them alike if they are one.",
            some_of(near),
        )
    if joined := [f"'{label}'" for label in sorted(labels) if _joins_classes(label, spellings.keys())]:
        log.warning(
            "These labels seem to name several classes, but a picture has one class, so each counts as a "
            "class of its own: %s. Keep one label for each picture, unless that is meant.",
            some_of(joined),
        )


def normal_form(label: str) -> str:
    """The same text for labels that are spelt nearly alike."""
    text = unicodedata.normalize("NFKC", label).casefold().strip(" .。")
    if number := NUMBER.fullmatch(text):
        return number[1] + (number[2] or "").replace(",", ".")
    return re.sub(r"(?<=[^\W\d])[\s_-]+(?=\w)", "", text)


def _joins_classes(label: str, classes: Collection[str]) -> bool:
    for separator in SEPARATORS:
        parts = [normal_form(part.strip(" []'\"")) for part in re.split(separator, label)]
        known = sum(part in classes for part in parts)
        if len(parts) > 1 and (known == len(parts) or (known and ";" in label)):
            return True
    return False
