"""A file of annotations for each picture: YOLO's text, Pascal VOC's XML, and LabelMe's JSON."""

import posixpath
import re
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import yaml

from pipelines.errors import UserError, some_of
from pipelines.progress import log
from pipelines.sources.annotations.documents import class_names, expecting, read_json, read_xml
from pipelines.sources.companions import pair_with_pictures, without_ending
from pipelines.sources.folders import shared_start
from pipelines.sources.listing import Entry, NoLabels, StatedLabels
from pipelines.sources.split_names import SPLIT_WORDS, plain_split, splits_in
from pipelines.sources.tables.cells import written_path
from pipelines.sources.tables.sheets import NotText, read_text
from pipelines.walk import has_picture_ending, portable

YAML_ENDINGS = (".yaml", ".yml")
NAME_LIST = re.compile(r"(.*/)?(_?(classes|labels)\.txt|.*\.names|.*\.labels)", re.IGNORECASE)
# A class's number, then a box, an outline or key points.
YOLO_LINE = re.compile(r"(\d+)(\.0+)?([\s,]+[-+.\deE]+){4,}")
Classes = dict[str, tuple[str, ...]]
"""The classes in each file of annotations."""


def read_per_picture(root: Path, pictures: Sequence[str], others: Sequence[str]) -> StatedLabels:
    """What the files say that are named as the pictures are. Of several formats, the commonest counts."""
    readers = {".txt": _yolo_classes, ".xml": _voc_classes, ".json": _labelme_classes}
    classes: Classes = {}
    picture_of: dict[str, str] = {}
    for ending, read_classes in readers.items():
        suggested = {name: without_ending(name) for name in others if name.lower().endswith(ending)}
        pairs = pair_with_pictures(suggested, pictures)
        if len(pairs) > len(classes):
            found = read_classes(root, sorted(pairs), others)
            if len(found) > len(classes):
                classes, picture_of = found, pairs
    if not any(classes.values()):
        return StatedLabels([], [])
    rest = [name for name in others if name not in classes]
    splits = _splits(root, pictures, rest)
    entries = []
    for file, labels in classes.items():
        picture = picture_of[file]
        place, path = str(root / file), f"{root}/{picture}"
        entries.append(Entry(portable(picture), labels, splits[picture], place=place, path=path))
    lists = [name for name in rest if NAME_LIST.fullmatch(name) or name.lower().endswith(YAML_ENDINGS)]
    return StatedLabels([*classes, *lists, *_split_lists(rest)], entries)


def _voc_classes(root: Path, files: list[str], others: Sequence[str]) -> Classes:
    def read(file: Path) -> tuple[str, ...] | None:
        annotation = read_xml(file)
        if annotation.tag != "annotation":
            return None
        return class_names([name.text for name in annotation.findall("object/name")])

    return _read_all(root, files, read)


def _labelme_classes(root: Path, files: list[str], others: Sequence[str]) -> Classes:
    def read(file: Path) -> tuple[str, ...] | None:
        content = read_json(file)
        if not isinstance(content, dict) or "shapes" not in content:
            return None
        with expecting(file, "LabelMe"):
            flags = [name for name, is_set in (content.get("flags") or {}).items() if is_set]
            return class_names(flags or [shape["label"] for shape in content["shapes"]])

    return _read_all(root, files, read)


def _yolo_classes(root: Path, files: list[str], others: Sequence[str]) -> Classes:
    numbers = _read_all(root, files, _yolo_numbers)
    if not any(numbers.values()):
        return {}
    name_lists = _name_lists(root, [name for name in others if name not in numbers])
    if not name_lists:
        log.warning("No data.yaml or classes.txt in %s names YOLO's classes, so they go by number.", root)
        return numbers
    folders = {posixpath.dirname(file) for file in numbers}
    nearest = {folder: _nearest_list(root, folder, name_lists) for folder in folders}
    classes = {}
    for file, found in numbers.items():
        list_file = nearest[posixpath.dirname(file)]
        names = name_lists[list_file]
        unnamed = [number for number in found if not names.get(number)]
        if unnamed:
            raise UserError(
                f"{root / file} has the class {unnamed[0]}, for which {list_file} has no name. Its names "
                "count from 0: add the one that is missing."
            )
        classes[file] = class_names([names[number] for number in found])
    return classes


def _yolo_numbers(file: Path) -> tuple[str, ...]:
    numbers = []
    for line_number, line in enumerate(read_text(file).splitlines(), 1):
        content = line.partition("#")[0].strip()
        match = YOLO_LINE.fullmatch(content)
        if match:
            numbers.append(int(match[1]))
        elif content:
            raise NoLabels(
                f"{file}, line {line_number} is not a class's number and a box, as YOLO writes them. "
                "Correct or remove it."
            )
    return class_names(numbers)


def _read_all(root: Path, files: list[str], read: Callable[[Path], tuple[str, ...] | None]) -> Classes:
    """Files of another kind, such as captions, give nothing. A bad file among good ones is refused."""
    classes, faults = {}, []
    for file in files:
        try:
            found = read(root / file)
        except (NoLabels, NotText) as fault:
            faults.append(fault)
        else:
            if found is not None:
                classes[file] = found
    if len(faults) > sum(map(bool, classes.values())):
        return {}
    if faults:
        raise UserError(str(faults[0]))
    return classes


def _name_lists(root: Path, files: Sequence[str]) -> dict[str, dict[str, str]]:
    """For each file that names YOLO's classes, the name of each number."""
    lists = {}
    for file, settings in _yolo_settings(root, files).items():
        names = settings["names"]
        if isinstance(names, list):
            names = {str(number): name for number, name in enumerate(names)}
        lists[file] = names
    for file in [] if lists else filter(NAME_LIST.fullmatch, files):
        lines = read_text(root / file).strip().splitlines()
        lists[file] = {str(number): line.strip() for number, line in enumerate(lines) if line.strip()}
        if len(lists[file]) < len(lines):
            raise UserError(
                f"{root / file} has an empty line among its classes. Name that class, or remove it."
            )
    return lists


def _yolo_settings(root: Path, files: Sequence[str]) -> dict[str, dict[str, Any]]:
    """The content of each file like Ultralytics' data.yaml."""
    found = {}
    for file in files:
        if not file.lower().endswith(YAML_ENDINGS):
            continue
        try:
            # This loader makes nothing but text, so classes called `no` and `007` keep their names.
            settings = yaml.load(read_text(root / file), yaml.BaseLoader)
        except (yaml.YAMLError, RecursionError) as error:
            problem = " ".join(str(error).split())
            raise UserError(f"{root / file} is not valid YAML ({problem}). Correct or remove it.") from error
        if isinstance(settings, dict) and isinstance(settings.get("names"), list | dict):
            found[file] = settings
    return found


def _nearest_list(root: Path, folder: str, name_lists: dict[str, dict[str, str]]) -> str:
    shared = {file: len(shared_start([folder.split("/"), file.split("/")[:-1]])) for file in name_lists}
    nearest = [file for file in name_lists if shared[file] == max(shared.values())]
    if any(name_lists[file] != name_lists[nearest[0]] for file in nearest):
        raise UserError(
            f"In {root}, {some_of(nearest, 3)} name YOLO's classes differently. Keep one of them."
        )
    return nearest[0]


def _splits(root: Path, pictures: Sequence[str], others: Sequence[str]) -> dict[str, str | None]:
    """Each picture's split: from a list such as `test.txt`, from data.yaml, or else from its folder."""
    by_folder = splits_in([posixpath.dirname(picture) for picture in pictures])
    splits = dict(zip(pictures, by_folder, strict=True))
    for settings in _yolo_settings(root, others).values():
        held_out = settings.get("test")
        if held_out and isinstance(held_out, str) and held_out != settings.get("train"):
            folder = f"/{written_path(held_out).replace('../', '')}/"
            splits |= {picture: "test" for picture in pictures if folder in f"/{picture}"}
    lists = _split_lists(others)
    for split in dict.fromkeys(SPLIT_WORDS.values()):  # test comes last, and so wins
        for name in lists:
            if lists[name] == split:
                listed = pair_with_pictures(_listed_paths(root / name), pictures).values()
                splits |= {picture: split for picture in listed if splits[picture] != "test"}
    return splits


def _split_lists(files: Sequence[str]) -> dict[str, str]:
    """The split of each file like `test.txt`. VOC's lists for other tasks divide the pictures otherwise."""
    lists = {}
    for file in files:
        split = plain_split(Path(file).stem)
        is_for_other_task = re.search(r"ImageSets/(Layout|Action|Segmentation)/", file)
        if split and file.lower().endswith(".txt") and not is_for_other_task:
            lists[file] = split
    return lists


def _listed_paths(file: Path) -> dict[str, str]:
    paths = [written_path(line.strip()) for line in read_text(file).splitlines() if line.strip()]
    return {path: without_ending(path) if has_picture_ending(path) else path for path in paths}
