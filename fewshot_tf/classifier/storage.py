"""A classifier on disk: `classifier.json`, and the files that it names by their checksums.

The JSON is replaced last, so a save that is cut short leaves the earlier classifier whole. Nothing
else in the folder is touched.
"""

import os
import re
import zlib
from collections.abc import Collection
from pathlib import Path
from typing import Any

import numpy as np
import safetensors.numpy
from filelock import FileLock

from fewshot_tf.classifier import migrations
from fewshot_tf.classifier.data.examples import ExampleSet
from fewshot_tf.classifier.features.encoder import Encoder, StoredEncoder
from fewshot_tf.classifier.features.names import ClassNames
from fewshot_tf.classifier.fitting import ClassifierParts
from fewshot_tf.classifier.head.heads import Head, HeadChoice, LinearHead, MultiLabelHead, NamesHead
from fewshot_tf.classifier.head.inspection import OneClassHead
from fewshot_tf.classifier.head.options import FitOptions
from fewshot_tf.classifier.head.review import ReviewRule
from pipelines.errors import UserError, some_of
from pipelines.outputs import check_folder
from pipelines.storage import explaining_failure, read_versioned_json, remove_partials, replacing, write_json

CLASSIFIER_FORMAT = 3
HEAD_KINDS: dict[str, type[Head]] = {
    head.kind: head for head in (LinearHead, NamesHead, OneClassHead, MultiLabelHead)
}
DESCRIPTION_FILE = "classifier.json"
JOURNAL_FILE = "labelling.jsonl"
"""What `label` keeps in the folder, even before there is a classifier."""
LOCK_FILE = ".lock"
ARRAYS = "arrays.safetensors"
PART_FILE = re.compile(r"(arrays|model)-[0-9a-f]{8}\.[a-z0-9.]+")


def is_classifier(folder: Path) -> bool:
    return (folder / DESCRIPTION_FILE).is_file()


def is_multi_label(folder: Path) -> bool:
    """Whether the classifier there gives several labels a picture. It is not loaded."""
    return read_description(folder).get("options", {}).get("multi_label", False)


def read_description(folder: Path) -> dict[str, Any]:
    """What `classifier.json` holds. In every format, its `examples` have `label`, `name` and `digest`."""
    if is_classifier(folder):
        return read_versioned_json(folder / DESCRIPTION_FILE, CLASSIFIER_FORMAT)
    if (folder / "results.json").is_file():
        raise UserError(
            f"{folder} is a run, which knows no classes. Make a classifier from it first: "
            f"fit PHOTOS --backbone {folder} --out MODEL."
        )
    if (folder / JOURNAL_FILE).is_file():
        raise UserError(f"{folder} holds labels, but no classifier yet. Run `label` again, and press Finish.")
    raise UserError(f"{folder} is not a classifier's folder. Name the --out of a `fit` command.")


def is_calibrated(folder: Path) -> bool:
    try:
        return bool(read_description(folder).get("review"))
    except UserError:
        return False


def check_classifier_folder(folder: Path, *, loss: str | None = None, overwrite: bool = False) -> None:
    """Refuse a folder that a classifier may not be saved in. The arguments are those of `check_folder`."""
    entries = os.listdir(folder) if folder.is_dir() else []
    parts = [name for name in entries if PART_FILE.fullmatch(name)]
    is_ours = JOURNAL_FILE in entries or (DESCRIPTION_FILE in entries and bool(parts or LOCK_FILE in entries))
    check_folder(folder, written=entries if is_ours else parts, loss=loss, overwrite=overwrite)


def loss_by_replacing(folder: Path, examples: ExampleSet, edited: Collection[str] = ()) -> str | None:
    """What the classifier in a folder has learnt and one of these examples would lack, in words.

    An example is not lost if its source was read again, or if its digest is among those that the new
    classifier held before the user `edited` it.
    """
    try:
        earlier = [
            (example["label"], example["name"], example["digest"], example.get("source"))
            for example in read_description(folder)["examples"]
        ]
    except (UserError, LookupError, TypeError):
        return "a classifier that this release cannot read" if is_classifier(folder) else None
    sources = set(examples.sources) - {""}

    def is_read_again(name: str, source: str | None) -> bool:
        places = [source] if source else map(str, Path(os.path.abspath(name)).parents)
        return not sources.isdisjoint(places)

    others = [
        (label, name, digest) for label, name, digest, source in earlier if not is_read_again(name, source)
    ]
    # Beside a source that is read again, they were added later, and their labels may be corrections of it.
    labels_matter = len(others) < len(earlier)
    digests = set(edited) if labels_matter else {*edited, *examples.digests}
    labelled_digests = set(zip(examples.labels, examples.digests, strict=True))
    # Another backbone frames the same pictures differently, which changes their digests.
    labelled_paths = set(zip(examples.labels, map(os.path.abspath, examples.names), strict=True))
    lost_labels = [
        label
        for label, name, digest in others
        if digest not in digests
        and (label, digest) not in labelled_digests
        and (label, os.path.abspath(name)) not in labelled_paths
    ]
    if not lost_labels:
        return None
    classes = some_of(sorted(set(lost_labels)), 3)
    return f"a classifier with examples that the new one lacks ({len(lost_labels):,}, of {classes})"


def write_classifier(
    parts: ClassifierParts, folder: Path, *, overwrite: bool, edited: Collection[str]
) -> None:
    check_classifier_folder(folder, overwrite=overwrite)
    description, files = to_stored(parts)
    checksums = {part: zlib.crc32(content) for part, content in files.items()}
    with explaining_failure(folder):
        folder.mkdir(parents=True, exist_ok=True)
        lock = FileLock(folder / LOCK_FILE).acquire()
    with lock:
        loss = loss_by_replacing(folder, parts.example_set, edited)
        check_classifier_folder(folder, loss=loss, overwrite=overwrite)
        remove_partials(folder)
        names = {part: _file_name(part, checksum) for part, checksum in checksums.items()}
        for part, content in files.items():
            with replacing(folder / names[part]) as partial:
                partial.write_bytes(content)
        write_json(folder / DESCRIPTION_FILE, description | {"checksums": checksums})
        for entry in folder.iterdir():
            if PART_FILE.fullmatch(entry.name) and entry.name not in names.values():
                entry.unlink()


def read_classifier(folder: Path) -> ClassifierParts:
    try:
        return from_stored(*_read_files(folder))
    except (OSError, ValueError, LookupError, TypeError, safetensors.SafetensorError) as error:
        raise UserError(
            f"The classifier in {folder} is damaged or incomplete ({str(error).splitlines()[0]}). "
            "Copy the whole folder again, or run `fit` again."
        ) from error


def to_stored(parts: ClassifierParts) -> tuple[dict[str, Any], dict[str, bytes]]:
    """The description, and the content of each file that goes with it."""
    examples, options = parts.example_set, parts.options
    encoder = parts.encoder.stored()
    # The rows of int8 hold float16 values, so nothing is lost.
    arrays = {
        "features": examples.features.astype(np.float16)
        if parts.encoder.precision == "int8"
        else examples.features
    }
    arrays |= {f"head/{name}": array for name, array in parts.head.arrays().items()}
    arrays |= {f"encoder/{name}": array for name, array in encoder.arrays.items()}
    names = None
    if options.names:
        names, arrays["names"] = options.names.stored()
    description = {
        "format": CLASSIFIER_FORMAT,
        "report": parts.report,
        "review": parts.review_rule and parts.review_rule._asdict(),
        "head": {"kind": parts.head.kind, "choice": parts.head.choice._asdict()},
        "options": {
            "head": options.head if isinstance(options.head, str) else options.head.name,
            "names": names,
            "named_classes": list(options.named_classes),
            "multi_label": options.multi_label,
        },
        "encoder": encoder.description,
        "examples": [
            {
                "label": examples.labels[row],
                "name": examples.names[row],
                "digest": examples.digests[row],
                "group": examples.groups[row],
                "in_estimate": bool(examples.in_estimate[row]),
                "source": examples.sources[row],
            }
            for row in range(len(examples))
        ],
    }
    files = {f"model{ending}": content for ending, content in encoder.files.items()}
    files[ARRAYS] = safetensors.numpy.save(
        {name: np.ascontiguousarray(array) for name, array in arrays.items()}
    )
    return description, files


def from_stored(description: dict[str, Any], files: dict[str, bytes]) -> ClassifierParts:
    """The reverse of `to_stored`, for any format."""
    arrays = safetensors.numpy.load(files[ARRAYS])
    if description["format"] < CLASSIFIER_FORMAT:
        return migrations.migrated(description, arrays, files)

    def arrays_under(prefix: str) -> dict[str, np.ndarray]:
        return {name.removeprefix(prefix): array for name, array in arrays.items() if name.startswith(prefix)}

    def column(key: str) -> list[Any]:
        return [example[key] for example in description["examples"]]

    examples = ExampleSet.of(
        labels=column("label"),
        names=column("name"),
        digests=column("digest"),
        features=arrays["features"].astype(np.float32, copy=False),
        groups=column("group"),
        in_estimate=column("in_estimate"),
        sources=column("source"),
    )
    encoder_files = {part.removeprefix("model"): content for part, content in files.items() if part != ARRAYS}
    encoder = Encoder.from_stored(
        StoredEncoder(description["encoder"], arrays_under("encoder/"), encoder_files)
    )
    stored_options = description["options"]
    options = FitOptions(
        head=stored_options["head"],
        names=stored_options["names"] and ClassNames.from_stored(stored_options["names"], arrays["names"]),
        named_classes=tuple(stored_options["named_classes"]),
        multi_label=stored_options["multi_label"],
    )
    adapter = encoder.layout.adapter
    head = HEAD_KINDS[description["head"]["kind"]](
        choice=HeadChoice(**description["head"]["choice"]),
        adapter=adapter and adapter.with_support(examples.features, examples.label_numbers()),
        **arrays_under("head/"),
    )
    if head.class_count != len(options.classes_of(examples)):
        raise ValueError("the examples' labels do not match the head")
    review_rule = ReviewRule(**description["review"]) if description.get("review") else None
    return ClassifierParts(encoder, examples, head, options, description["report"], review_rule)


def _read_files(folder: Path) -> tuple[dict[str, Any], dict[str, bytes]]:
    """The description and its files. If another process saves meanwhile, its classifier is read instead."""
    description = read_description(folder)
    while True:
        is_old = description["format"] < CLASSIFIER_FORMAT
        checksums = migrations.checksums(description) if is_old else description["checksums"]
        try:
            return description, {part: _checked_content(folder, part, checksums[part]) for part in checksums}
        except FileNotFoundError:
            latest = read_description(folder)
            if latest == description:
                raise
            description = latest


def _checked_content(folder: Path, part: str, checksum: int) -> bytes:
    name = _file_name(part, checksum)
    if not PART_FILE.fullmatch(name):
        raise ValueError(f"{name} is no part of a classifier")
    content = (folder / name).read_bytes()
    if zlib.crc32(content) != checksum:
        raise ValueError(f"{name} fails its checksum")
    return content


def _file_name(part: str, checksum: int) -> str:
    stem, _, ending = part.partition(".")
    return f"{stem}-{checksum:08x}.{ending}"
