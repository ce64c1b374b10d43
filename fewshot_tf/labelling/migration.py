"""Journals of format 1, whose labels belonged to the files' names.

Their lines stay as they are. A line of format 2 is appended, which says what content each name had.
"""

import itertools
import json
import zlib
from collections import defaultdict
from collections.abc import Collection
from contextlib import suppress
from pathlib import Path, PurePosixPath
from typing import Any

from fewshot_tf.classifier import DESCRIPTION_FILE
from fewshot_tf.labelling.content import content_digest
from fewshot_tf.labelling.label_table import TABLE_KIND
from pipelines.errors import UserError, some_of
from pipelines.outputs import output_file
from pipelines.progress import log
from pipelines.walk import picture_names, portable

Entry = dict[str, Any]


def migrate(entries: list[Entry], folder: Path, heap: Path) -> tuple[list[Entry], list[Entry]]:
    """Each entry as format 2 has it, and the entries to append so that the result stays the same."""
    old = list(itertools.takewhile(lambda entry: entry.get("format") != 2, entries))
    new = entries[len(old) :]
    if not old:
        return entries, []
    names = {name for entry in old for name in entry.get("labels", ())}
    contents = {name: content for entry in new for name, content in entry.get("contents", {}).items()}
    if new:
        found = _returned(names, contents, heap)
        additions = [{"format": 2, "contents": found}] if found else []
    else:
        found = _first_found(names, _places(old, folder), heap, folder)
        additions = [{"format": 2, "contents": found}, *_saved_classifier(old, names, found, folder)]
        _give_tables_receipts(old, folder)
    contents |= found
    missing = sorted(names - contents.keys())
    if missing:
        log.warning(
            "These labelled pictures are not in %s. Their labels wait: %s.", heap, some_of(missing, 3)
        )
    return [_by_content(entry, contents) for entry in old] + new, additions


def _by_content(entry: Entry, contents: dict[str, str]) -> Entry:
    if "table" in entry:
        return {"format": 1}  # like a heading, it is no step
    if "labels" not in entry:
        return entry
    return entry | {"labels": {_key(name, contents): label for name, label in entry["labels"].items()}}


def _key(name: str, contents: dict[str, str]) -> str:
    """A label whose picture has not been found keeps a key that is no picture's."""
    return contents.get(name, f"name:{name}")


def _places(old: list[Entry], folder: Path) -> list[Path]:
    """Where the heap last was: as a whole path, and as seen from the journal."""
    places = [entry["heap"] for entry in old if "heap" in entry]
    return [(folder.resolve() / place).resolve() for place in places[-1]] if places else []


def _first_found(names: set[str], places: list[Path], heap: Path, folder: Path) -> dict[str, str]:
    found = _contents_by_name(names, heap)
    earlier_heap = next((place for place in places if place.is_dir()), None)
    if earlier_heap is None or heap.resolve() in places:
        return found
    found_there = _contents_by_name(names, earlier_heap)
    if any(found.get(name, content) != content for name, content in found_there.items()):
        raise UserError(
            f"{folder} holds labels of an earlier release, which went by file names, and {earlier_heap} and "
            f"{heap} have different pictures under those names. Open the folder that you labelled once, "
            f"and the labels then follow its pictures. If that is {heap}, first rename {earlier_heap}."
        )
    return found | found_there


def _returned(names: set[str], contents: dict[str, str], heap: Path) -> dict[str, str]:
    """The pictures that were away until now. Another camera card may have the same names, and has none."""
    if names <= contents.keys():
        return {}
    here = _contents_by_name(names, heap)
    is_same_heap = not contents or any(here.get(name) == content for name, content in contents.items())
    return {name: here[name] for name in here.keys() - contents.keys()} if is_same_heap else {}


def _contents_by_name(names: Collection[str], heap: Path) -> dict[str, str]:
    """A picture that is not in its place is looked for in subfolders, and taken if only one has its name."""
    files = {portable(name): name for name in picture_names(heap, quiet=True)}
    labelled = {portable(name) for name in names}
    in_subfolders = defaultdict(list)
    for name in files.keys() - labelled:
        for ending in _endings(name):
            in_subfolders[ending].append(files[name])
    contents = {}
    for name in names:
        spelling = portable(name)
        candidates = [files[spelling]] if spelling in files else in_subfolders[spelling]
        with suppress(OSError):  # it cannot be read, so its label waits
            digests = {content_digest(heap / candidate) for candidate in candidates}
            if len(digests) == 1:
                contents[name] = digests.pop()
    return contents


def _endings(path: str) -> list[str]:
    """`a/b/c.jpg` has `a/b/c.jpg`, `b/c.jpg` and `c.jpg`."""
    parts = PurePosixPath(path.replace("\\", "/")).parts
    return ["/".join(parts[start:]) for start in range(len(parts))]


def _saved_classifier(
    old: list[Entry], names: set[str], contents: dict[str, str], folder: Path
) -> list[Entry]:
    """Format 1 did not note its classifier. One of nothing but labelled pictures is taken for its own."""
    if not any("table" in entry for entry in old):
        return []
    try:
        stored = json.loads((folder / DESCRIPTION_FILE).read_bytes())
        listed = [(example["name"], example["label"]) for example in stored["examples"]]
    except (OSError, ValueError, LookupError, TypeError):
        return []
    by_spelling = {portable(name): name for name in names}
    examples = {}
    for path, label in listed:
        name = next((by_spelling[ending] for ending in _endings(path) if ending in by_spelling), None)
        if name is None:
            return []
        examples[_key(name, contents)] = label
    is_format_1s = stored.get("format") == 2 and examples
    return (
        [{"classifier": content_digest(folder / DESCRIPTION_FILE), "examples": examples}]
        if is_format_1s
        else []
    )


def _give_tables_receipts(old: list[Entry], folder: Path) -> None:
    """Format 1 knew its unedited tables by their checksums. Written again, they are known as outputs."""
    checksums = [entry["table"] for entry in old if "table" in entry]
    for table in folder.glob("labels*.csv"):
        content = table.read_bytes()
        if zlib.crc32(content) in checksums:
            with output_file(table, TABLE_KIND, binary=True) as file:
                file.write(content)
