"""Finding pictures near a table by name alone: ids without an ending, and paths from another machine."""

import functools
import os
import re
from collections import Counter, defaultdict
from collections.abc import Sequence

from pipelines.errors import UserError, some_of
from pipelines.sources.split_folders import shared_start
from pipelines.sources.split_names import is_generic, split_named
from pipelines.sources.tables.entries import Entry
from pipelines.sources.tables.label_studio import UPLOAD_PREFIX
from pipelines.walk import folders_below, has_picture_ending, portable

DEPTH = 5
# A table in a folder of such a name has its pictures in a sibling folder.
TABLE_FOLDER = re.compile(r"label|annotation|csv|table|meta|truth|split|export", re.IGNORECASE)


class NearbyPictures:
    """The pictures below a table's folder, or else below its siblings. Names are relative to that folder."""

    def __init__(self, folder: str) -> None:
        self._folder = folder

    def has(self, written: str) -> bool:
        return bool(self._named(written))

    def find(self, entries: Sequence[Entry], split: str | None) -> dict[Entry, str]:
        """The entries that have a file. `split` is what the table's own name suggests."""
        groups = defaultdict(list)
        for entry in entries:
            groups[_split_of(entry.written) or entry.split or split].append(entry)
        found: dict[Entry, str] = {}
        for own_split, group in groups.items():
            candidates = _in_split({entry: self._named(entry.written) for entry in group}, own_split)
            found |= _choose(_with_folders(candidates))
        return found

    def _named(self, written: str) -> list[str]:
        name = portable(written.rpartition("/")[2])
        for key in (name, _loose(name), _loose(UPLOAD_PREFIX.sub("", name))):
            if key in self._by_name:
                return self._by_name[key]
        return []

    @functools.cached_property
    def _by_name(self) -> dict[str, list[str]]:
        by_name = defaultdict(list)
        for name in self._below("") or [name for top in self._siblings() for name in self._below(top)]:
            file = portable(name.rpartition("/")[2])
            for key in {file, file.rpartition(".")[0], _loose(file)}:
                by_name[key].append(name)
        return dict(by_name)

    def _below(self, top: str) -> list[str]:
        return [
            f"{top}{prefix}{file}"
            for prefix, files in folders_below(os.path.join(self._folder, top), DEPTH)
            for file in files
            if has_picture_ending(file)
        ]

    def _siblings(self) -> list[str]:
        is_for_tables = TABLE_FOLDER.fullmatch(os.path.basename(os.path.abspath(self._folder)).rstrip("s"))
        siblings = [prefix for prefix, _ in folders_below(f"{self._folder}/..", 1) if prefix]
        return [f"../{prefix}" for prefix in siblings if is_for_tables or is_generic(prefix)]


def _loose(name: str) -> str:
    """As Label Studio stores an uploaded file's name, and in one letter case."""
    return re.sub(r"[^-\w.]", "", name.replace(" ", "_")).casefold()


def _split_of(name: str) -> str | None:
    return next(filter(None, map(split_named, reversed(name.split("/")[:-1]))), None)


def _in_split(candidates: dict[Entry, list[str]], split: str | None) -> dict[Entry, list[str]]:
    """Train and test folders often number their pictures alike, and a row must not get the other's."""
    parts = {entry: set(map(_split_of, names)) for entry, names in candidates.items()}
    found = {part for own in parts.values() for part in own}
    if not split and all(len(own) <= 1 for own in parts.values()):
        return candidates
    wanted = found & {split or "train"} or {None, "train", "val"}
    return {entry: [n for n in names if _split_of(n) in wanted] for entry, names in candidates.items()}


def _with_folders(candidates: dict[Entry, list[str]]) -> dict[Entry, list[str]]:
    """Keep the files that share most of the written path. Where folders match, they must for every row."""

    def shared(entry: Entry, name: str) -> int:
        return len(shared_start([portable(path).split("/")[-2::-1] for path in (entry.written, name)]))

    best = {entry: max(shared(entry, name) for name in names) for entry, names in candidates.items() if names}
    least = int(2 * sum(map(bool, best.values())) > len(best))
    return {
        entry: [name for name in candidates[entry] if shared(entry, name) == most]
        for entry, most in best.items()
        if most >= least
    }


def _choose(candidates: dict[Entry, list[str]]) -> dict[Entry, str]:
    """Among files of one name: that in the label's folder, or in the folder that has most of the rows."""
    rows_in = Counter(f for names in candidates.values() for f in set(map(os.path.dirname, names)))

    def merit(entry: Entry, name: str) -> tuple[bool, int]:
        return entry.label in portable(name).split("/")[:-1], rows_in[os.path.dirname(name)]

    chosen = {}
    for entry, names in candidates.items():
        most = max(merit(entry, name) for name in names)
        best = [name for name in names if merit(entry, name) == most]
        if len(best) > 1:
            raise UserError(
                f"'{entry.written}' could be any of {some_of(sorted(best), 3)}. Write each path in the table "
                "with its folder and ending, or move the other files away."
            )
        chosen[entry] = best[0]
    return chosen
