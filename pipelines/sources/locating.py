"""Finding the pictures that a label file lists: by their paths, or else by their names alone."""

import filecmp
import functools
import os
import posixpath
import re
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

from pipelines.errors import UserError, some_of
from pipelines.progress import log
from pipelines.sources.listing import Entry, NoLabels
from pipelines.sources.masks import find_masks
from pipelines.sources.split_names import is_generic, plain_split, split_named, split_of_folder
from pipelines.walk import folders_below, has_picture_ending, portable

SAMPLE = 50
# How far below a label file its pictures are sought by name.
DEPTH = 5
# How far from the table and the working folder to look for the folder that `predict` ran in.
LEVELS_UP, LEVELS_DOWN = 2, 3
# A label file in a folder of such a name has its pictures in a sibling folder.
LABELS_FOLDER = re.compile(r"(label|annotation|csv|table|meta|truth|split|export)s?", re.IGNORECASE)
UPLOAD_PREFIX = re.compile(r"^[0-9a-f]{8}-")  # Label Studio's
Paths = dict[Entry, str]
# A file's name, then its folders from the innermost outwards.
Tail = tuple[str, ...]


class Locator:
    """Finds the pictures of one label file. Its paths start from `folder`, unless most are not there."""

    def __init__(self, label_file: Path, folder: Path | None = None) -> None:
        self._file = label_file
        self._folder = str(folder or label_file.parent)
        self.nearby = NearbyPictures(self._folder)

    def locate(self, entries: Sequence[Entry], predict_examples: Sequence[str] | None = None) -> list[Entry]:
        """The entries, each labelled one with its file's path and its name relative to the folder.

        For a table that `predict` wrote, `predict_examples` are the other paths in it, which may show
        where it ran.
        """
        labelled = [entry for entry in entries if entry.labels is not None]
        paths = self._paths(labelled, predict_examples)
        if labelled and not any(map(os.path.isfile, paths.values())):
            remedy = (
                f"Put the pictures beside it, or write each path in full or relative to {self._folder}."
                if predict_examples is None
                else "Move the table into the folder that `predict` ran in, or run this command there."
            )
            raise NoLabels(
                f"None of the {len(labelled):,} files in {self._file} exists; the first would be "
                f"{paths[labelled[0]]}. {remedy}"
            )
        real_folder = os.path.realpath(self._folder)
        located = [self._with_path(entry, paths[entry], real_folder) for entry in labelled]
        if predict_examples is None:
            located = _split_by_folders(located)
        return located + [entry for entry in entries if entry.labels is None]

    def _with_path(self, entry: Entry, path: str, real_folder: str) -> Entry:
        if not has_picture_ending(path) and not os.path.isfile(path):
            raise UserError(
                f"{entry.place} has '{entry.name}' for a path, which is no picture file. Correct it."
            )
        if path.startswith(f"{self._folder}/") and not os.path.isabs(entry.name):
            name = path.removeprefix(f"{self._folder}/")
        else:
            name = _relative_name(path, real_folder)
        return entry._replace(name=portable(name), path=path)

    def _paths(self, entries: Sequence[Entry], predict_examples: Sequence[str] | None) -> Paths:
        paths = {entry: _as_stored(self._folder, entry.name) for entry in entries}
        absolute = [entry for entry in paths if os.path.isabs(entry.name)]
        relative = [entry for entry in paths if not os.path.isabs(entry.name)]
        for alike in (absolute, relative):
            missing = sum(not os.path.isfile(paths[entry]) for entry in alike)
            if 2 * missing > len(alike):
                searches = self._searches(alike, predict_examples)
                paths |= next((found for found in searches if 2 * len(found) > len(alike)), {})
        return paths

    def _searches(self, entries: Sequence[Entry], predict_examples: Sequence[str] | None) -> Iterator[Paths]:
        """The files that each way of looking finds, the likeliest way first."""
        # The label file may be seen through a link, or be one.
        seen = Path(os.path.abspath(self._folder))
        homes = [seen.resolve(), self._file.resolve().parent, Path.cwd()]
        yield _existing({entry: os.path.normpath(seen / entry.name) for entry in entries})
        if predict_examples is None:
            yield self._by_name(entries)
        yield self._under(homes[1:], entries)
        yield self._under((parent for home in (seen, *homes) for parent in home.parents), entries)
        if predict_examples is None:
            return
        examples = sorted(Path(path) for path in predict_examples if os.path.isabs(path))
        yield self._under((parent for example in examples for parent in example.parents), entries)
        for levels in range(LEVELS_UP + 1):
            tops = sorted({[home, *home.parents][levels] for home in homes if len(home.parents) > levels})
            bases = (top / below for top in tops for below, _ in folders_below(top, LEVELS_DOWN))
            yield self._under(bases, entries)
        yield self._by_name(entries)

    def _by_name(self, entries: Sequence[Entry]) -> Paths:
        names = self.nearby.find(entries, split_named(self._file.stem))
        paths = {entry: f"{self._folder}/{name}" for entry, name in names.items()}
        if 2 * len(paths) > len(entries):
            places = sorted({os.path.normpath(os.path.dirname(path)) for path in paths.values()})
            log.info("Found the pictures of %s by their names, in %s.", self._file, some_of(places, 3))
        return paths

    def _under(self, bases: Iterable[Path], entries: Sequence[Entry]) -> Paths:
        base = self._best_base(bases, entries)
        if not base:
            return {}
        log.info("Taking the paths in %s as relative to %s.", self._file, base)
        return _existing({entry: _as_stored(base, entry.name) for entry in entries})

    def _best_base(self, bases: Iterable[Path], entries: Sequence[Entry]) -> str | None:
        """The folder under which most of the entries exist."""
        sample = [entry.name for entry in entries[:: len(entries) // SAMPLE + 1]]
        found = {
            base: [name for name in sample if os.path.isfile(_as_stored(base, name))]
            for base in dict.fromkeys(map(str, bases))
        }
        most = max(map(len, found.values()), default=0)
        if 2 * most <= len(sample):
            return None
        best, *rivals = (base for base, names in found.items() if len(names) == most)
        for rival in rivals:
            has_same_pictures = found[rival] == found[best] and all(
                filecmp.cmp(_as_stored(best, name), _as_stored(rival, name), shallow=False)
                for name in found[best]
            )
            if not has_same_pictures:
                raise UserError(
                    f"The paths in {self._file} could start from {best} or from {rival}, which hold "
                    "different pictures. Move it into the folder that is meant."
                )
        return best


class NearbyPictures:
    """The pictures below a folder, or else below its siblings. Names are relative to that folder.

    It serves ids without an ending, and paths from another machine. Thousands of files may share a name,
    so every step works on all the files of a name at once.
    """

    def __init__(self, folder: str) -> None:
        self._folder = folder

    def has(self, written: str) -> bool:
        return bool(self._key(written))

    def find(self, entries: Sequence[Entry], split: str | None) -> Paths:
        """The file of each entry that has one. `split` is what the label file's own name suggests."""
        by_split = defaultdict(list)
        for entry in entries:
            by_split[split_of_folder(entry.name) or entry.split or split].append(entry)
        found: Paths = {}
        for wanted_split, members in by_split.items():
            keys = {entry: self._key(entry.name) for entry in members if self.has(entry.name)}
            namesakes = _in_split({key: self._by_key[key] for key in keys.values()}, wanted_split)
            files = _by_tail(namesakes)
            found |= _choose(_longest_tails(keys, files), files)
        return found

    def _key(self, written: str) -> str:
        """The spelling of the path's file name that some pictures have, or "" if none has."""
        name = portable(written.rpartition("/")[2])
        spellings = (name, _loose(name), _loose(UPLOAD_PREFIX.sub("", name)))
        return next((key for key in spellings if key in self._by_key), "")

    @functools.cached_property
    def _by_key(self) -> dict[str, list[str]]:
        names = self._below("") or [name for sibling in self._siblings() for name in self._below(sibling)]
        masks = find_masks(self._folder, names)
        by_key = defaultdict(list)
        for name in names:
            if name not in masks:
                file = portable(name.rpartition("/")[2])
                for key in {file, file.rpartition(".")[0], _loose(file)}:
                    by_key[key].append(name)
        return dict(by_key)

    def _below(self, top: str) -> list[str]:
        return [
            f"{top}{prefix}{file}"
            for prefix, files in folders_below(os.path.join(self._folder, top), DEPTH)
            for file in files
            if has_picture_ending(file)
        ]

    def _siblings(self) -> list[str]:
        is_for_labels = LABELS_FOLDER.fullmatch(os.path.basename(os.path.abspath(self._folder)))
        siblings = [prefix for prefix, _ in folders_below(f"{self._folder}/..", 1) if prefix]
        return [f"../{prefix}" for prefix in siblings if is_for_labels or is_generic(prefix)]


def within_source(entries: Iterable[Entry], label_file: str) -> list[Entry]:
    """The entries of a label file that lies in a source's folder, with their names relative to the source."""
    folder = portable(posixpath.dirname(label_file))
    return [entry._replace(name=posixpath.normpath(posixpath.join(folder, entry.name))) for entry in entries]


def _in_split(namesakes: dict[str, list[str]], split: str | None) -> dict[str, list[str]]:
    """Train and test folders often number their pictures alike, and a row must not get the other's."""
    splits_by_key = [set(map(split_of_folder, names)) for names in namesakes.values()]
    if not split and all(len(splits) <= 1 for splits in splits_by_key):
        return namesakes
    present = set().union(*splits_by_key)
    wanted = present & {split or "train"} or {None, "train", "val"}
    return {
        key: [name for name in names if split_of_folder(name) in wanted] for key, names in namesakes.items()
    }


def _tails(key: str, path: str) -> list[Tail]:
    """The shortest first."""
    folders = portable(path).split("/")[-2::-1]
    return [(key, *folders[:count]) for count in range(len(folders) + 1)]


def _by_tail(namesakes: dict[str, list[str]]) -> dict[Tail, list[str]]:
    files = defaultdict(list)
    for key, names in namesakes.items():
        for name in names:
            for tail in _tails(key, name):
                files[tail].append(name)
    return dict(files)


def _longest_tails(keys: dict[Entry, str], files: dict[Tail, list[str]]) -> dict[Entry, Tail]:
    """As much of each written path as a file has. If folders match for most entries, they must for all."""
    longest = {}
    for entry, key in keys.items():
        shared = [tail for tail in _tails(key, entry.name) if tail in files]
        if shared:
            longest[entry] = shared[-1]
    with_folders = {entry: tail for entry, tail in longest.items() if len(tail) > 1}
    return with_folders if 2 * len(with_folders) > len(longest) else longest


def _choose(tails: dict[Entry, Tail], files: dict[Tail, list[str]]) -> Paths:
    """Among files of one name: that in the label's folder, or in the folder that has most of the rows."""
    rows_in = Counter[str]()
    in_folder_named = defaultdict(list)
    for tail, rows in Counter(tails.values()).items():
        rows_in.update(dict.fromkeys(map(os.path.dirname, files[tail]), rows))
        for name in files[tail]:
            for folder in set(portable(name).split("/")[:-1]):
                in_folder_named[tail, folder].append(name)

    @functools.cache
    def best_files(tail: Tail, label: str) -> list[str]:
        names = in_folder_named.get((tail, label), files[tail])
        most = max(rows_in[os.path.dirname(name)] for name in names)
        return [name for name in names if rows_in[os.path.dirname(name)] == most]

    chosen = {}
    for entry, tail in tails.items():
        best = best_files(tail, ";".join(entry.labels or ()))
        if len(best) > 1:
            raise UserError(
                f"'{entry.name}' could be any of {some_of(sorted(best), 3)}. Write each path in the table "
                "with its folder and ending, or move the other files away."
            )
        chosen[entry] = best[0]
    return chosen


def _split_by_folders(entries: list[Entry]) -> list[Entry]:
    """Where a label file states no split, but lists pictures both in `train/` and in `test/`."""
    splits = [next(filter(None, map(plain_split, entry.name.split("/")[:-1])), None) for entry in entries]
    if any(entry.split for entry in entries) or None in splits or not {"train", "test"} <= set(splits):
        return entries
    return [entry._replace(split=split) for entry, split in zip(entries, splits, strict=True)]


def _existing(paths: Paths) -> Paths:
    return {entry: path for entry, path in paths.items() if os.path.isfile(path)}


def _relative_name(path: str, folder: str) -> str:
    try:
        name = os.path.relpath(path, folder)
    except ValueError:  # on Windows, no relative path leads to another drive
        name = path
    return name.replace(os.sep, "/")


def _loose(name: str) -> str:
    """As Label Studio stores an uploaded file's name, and in one letter case."""
    return re.sub(r"[^-\w.]", "", name.replace(" ", "_")).casefold()


def _as_stored(folder: str, name: str) -> str:
    """An accent is typed as one character, and may be stored as two."""
    if not name.isascii():
        for spelling in (name, unicodedata.normalize("NFC", name), unicodedata.normalize("NFD", name)):
            if os.path.exists(os.path.join(folder, spelling)):
                return os.path.join(folder, spelling)
    return os.path.join(folder, name)
