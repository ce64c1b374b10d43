"""Where the files that a table lists are."""

import filecmp
import os
import unicodedata
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

from pipelines.errors import UserError, some_of
from pipelines.progress import log
from pipelines.sources.split_names import split_named
from pipelines.sources.tables.entries import Entry
from pipelines.sources.tables.nearby import NearbyPictures
from pipelines.walk import folders_below

SAMPLE = 50
# How far from the table and the working folder to look for the folder that `predict` ran in.
LEVELS_UP, LEVELS_DOWN = 2, 3


def locate(
    table: Path, folder: str, entries: Sequence[Entry], nearby: NearbyPictures, is_from_predict: bool
) -> dict[Entry, str]:
    """Each entry's path. All relative paths start from one folder: `folder`, unless most are not there."""
    paths = {entry: _as_stored(folder, entry.written) for entry in entries}
    missing = [entry for entry in entries if not os.path.isfile(paths[entry])]
    is_relative = {entry: not os.path.isabs(entry.written) for entry in entries}
    for kind in {is_relative[entry] for entry in missing}:
        group = [entry for entry in entries if is_relative[entry] == kind]
        if 2 * sum(is_relative[entry] == kind for entry in missing) > len(group):
            searches = _searches(table, folder, group, nearby, is_from_predict)
            paths |= next((found for found in searches if 2 * len(found) > len(group)), {})
    return paths


def _searches(
    table: Path, folder: str, entries: Sequence[Entry], nearby: NearbyPictures, is_from_predict: bool
) -> Iterator[dict[Entry, str]]:
    """The files that each way of looking finds, the likeliest way first."""

    def under(bases: Iterable[str | Path]) -> dict[Entry, str]:
        if not (base := _best_base(table, bases, entries)):
            return {}
        log.info("Taking the paths in %s as relative to %s.", table, base)
        paths = {entry: _as_stored(base, entry.written) for entry in entries}
        return {entry: path for entry, path in paths.items() if os.path.isfile(path)}

    def by_name() -> dict[Entry, str]:
        found = nearby.find(entries, split_named(table.stem))
        if 2 * len(found) > len(entries):
            places = sorted({os.path.normpath(f"{folder}/{name}/..") for name in found.values()})
            log.info("Found the pictures of %s by their names, in %s.", table, some_of(places, 3))
        return {entry: f"{folder}/{name}" for entry, name in found.items()}

    # The table may be seen through a link, or be one.
    seen, homes = Path(os.path.abspath(folder)), [Path(folder).resolve(), table.resolve().parent, Path.cwd()]
    lexical = {entry: os.path.normpath(seen / entry.written) for entry in entries}
    yield {entry: path for entry, path in lexical.items() if os.path.isfile(path)}
    if not is_from_predict:
        yield by_name()
    yield under(homes[1:])
    yield under(parent for home in (seen, *homes) for parent in home.parents)
    if is_from_predict:
        examples = {
            Path(cell) for entry in entries[:SAMPLE] for cell in entry.row.cells if os.path.isabs(cell)
        }
        yield under(parent for example in sorted(examples) for parent in example.parents)
        for up in range(LEVELS_UP + 1):
            tops = {[home, *home.parents][up] for home in homes if len(home.parents) > up}
            yield under(top / below for top in sorted(tops) for below, _ in folders_below(top, LEVELS_DOWN))
        yield by_name()


def _best_base(table: Path, bases: Iterable[str | Path], entries: Sequence[Entry]) -> str | None:
    """The folder under which most of the entries exist."""
    sample = [entry.written for entry in entries[:: len(entries) // SAMPLE + 1]]
    found = {
        base: [name for name in sample if os.path.isfile(_as_stored(base, name))]
        for base in dict.fromkeys(map(str, bases))
    }
    most = max(map(len, found.values()), default=0)
    if 2 * most <= len(sample):
        return None
    first, *rivals = (base for base, names in found.items() if len(names) == most)
    for rival in rivals:
        if found[rival] != found[first] or not all(
            filecmp.cmp(_as_stored(first, name), _as_stored(rival, name), shallow=False)
            for name in found[first]
        ):
            raise UserError(
                f"The paths in {table} could start from {first} or from {rival}, which hold different "
                "pictures. Move the table into the folder that is meant."
            )
    return first


def _as_stored(folder: str, name: str) -> str:
    """An accent is typed as one character, and may be stored as two."""
    if not name.isascii():
        for spelling in (name, unicodedata.normalize("NFC", name), unicodedata.normalize("NFD", name)):
            if os.path.exists(os.path.join(folder, spelling)):
                return os.path.join(folder, spelling)
    return os.path.join(folder, name)
