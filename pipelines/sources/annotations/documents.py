"""One file that annotates many pictures: COCO's JSON, Create ML's JSON, and CVAT's XML."""

import json
import posixpath
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any
from xml.etree import ElementTree

from pipelines.errors import UserError
from pipelines.sources.listing import Entry, NoLabels, StatedLabels
from pipelines.sources.locating import Locator, within_source
from pipelines.sources.split_names import plain_split, splits_in
from pipelines.sources.tables.cells import written_label, written_path
from pipelines.sources.tables.label_studio import JSON_FAULTS
from pipelines.sources.tables.sheets import read_text

DOCUMENT_ENDINGS = (".json", ".xml")


def read_document(file: Path, split: str | None = None) -> list[Entry]:
    """An entry for each picture, or none if the file is of another kind."""
    entries = _json_entries(file) if file.suffix.lower() == ".json" else _cvat_entries(file)
    if entries and not any(entry.labels for entry in entries):
        raise NoLabels(f"{file} gives no picture a class. Annotate some, and export it again.")
    entries = [entry._replace(split=entry.split or split) for entry in entries]
    return Locator(file).locate(entries)


def read_documents_in(root: Path, names: Sequence[str]) -> StatedLabels:
    """What those of a folder's files say that are such documents. A split is in its name or its folder's."""
    documents = [name for name in names if name.lower().endswith(DOCUMENT_ENDINGS)]
    splits = splits_in([posixpath.splitext(name)[0] for name in documents])
    used, entries = [], []
    for name, split in zip(documents, splits, strict=True):
        try:
            found = read_document(root / name, split)
        except NoLabels:
            continue  # the files that are not used are named later
        if found:
            used.append(name)
            entries += within_source(found, name)
    return StatedLabels(used, entries)


def read_json(file: Path) -> Any:
    try:
        return json.loads(read_text(file))
    except (ValueError, RecursionError) as error:
        raise NoLabels(f"{file} is not valid JSON ({error}). Export it again.") from error


def read_xml(file: Path) -> ElementTree.Element:
    try:
        return ElementTree.parse(file).getroot()
    except (ElementTree.ParseError, ValueError, LookupError) as error:
        raise NoLabels(f"{file} is not valid XML ({error}). Export it again, as UTF-8.") from error


@contextmanager
def expecting(file: Path, format_name: str) -> Iterator[None]:
    """Turns a missing or misshapen field into a message that names the file."""
    try:
        yield
    except JSON_FAULTS as error:
        raise UserError(
            f"{file} is not laid out as {format_name} files are ({type(error).__name__}: {error}). "
            "Export it again."
        ) from error


def class_names(names: Sequence[Any]) -> tuple[str, ...]:
    """Each once, in order."""
    labels = (written_label(str(name)) for name in names if name is not None)
    return tuple(dict.fromkeys(filter(None, labels)))


def _json_entries(file: Path) -> list[Entry]:
    content = read_json(file)
    if isinstance(content, dict) and {"images", "annotations", "categories"} <= content.keys():
        with expecting(file, "COCO"):
            return _coco_entries(file, content)
    first = content[0] if content and isinstance(content, list) else None
    if isinstance(first, dict) and "image" in first and isinstance(first.get("annotations"), list):
        with expecting(file, "Create ML"):
            return [
                _entry(file, record["image"], [region["label"] for region in record["annotations"]])
                for record in content
            ]
    return []


def _coco_entries(file: Path, content: dict[str, Any]) -> list[Entry]:
    # Ids are compared as text, since some tools write 1 in one place and "1" in another.
    categories = {str(category["id"]): category["name"] for category in content["categories"]}
    classes = defaultdict(list)
    for annotation in content["annotations"]:
        for region in annotation.get("segments_info", [annotation]):
            category = str(region["category_id"])
            if category not in categories:
                raise UserError(
                    f"{file} uses the category {category}, but does not list it. Export it again."
                )
            classes[str(annotation["image_id"])].append(categories[category])
    return [
        _entry(file, image.get("file_name") or image["coco_url"], classes[str(image["id"])])
        for image in content["images"]
    ]


def _cvat_entries(file: Path) -> list[Entry]:
    entries = []
    for image in read_xml(file).findall("image[@name]"):
        tags = [tag.get("label") for tag in image.findall("tag")]  # classes of the whole picture
        entry = _entry(file, image.attrib["name"], tags or [region.get("label") for region in image])
        entries.append(entry._replace(split=plain_split(image.get("subset", ""))))
    return entries


def _entry(file: Path, path: str, classes: Sequence[Any]) -> Entry:
    return Entry(written_path(path), class_names(classes), place=str(file))
