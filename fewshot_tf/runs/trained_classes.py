"""The classes that weights have been trained on, through every run that they came from."""

import json
import zipfile
from collections.abc import Collection, Iterable
from pathlib import Path

import numpy as np

from fewshot_tf.config.shipped_weights import WEIGHTS
from pipelines.records import Records
from pipelines.sources.class_splits import StandardSplit

TrainedClasses = dict[str, str]
"""Each class's name, with the hash of one of its pictures; or with "", where none is known."""


def training_classes_of(records: Records) -> TrainedClasses:
    return {
        records.class_names[number]: f"{records.hashes[records.class_starts[number]]:x}"
        for number in records.classes_in("train")
    }


def classes_seen_by(weights: str | Path, followed: Collection[Path] = ()) -> TrainedClasses:
    """What shipped weights, a run folder or a `.keras` file say of themselves. Other files say nothing.

    `followed` are the runs whose `init` has led here.
    """
    if weights in WEIGHTS:
        split_of = StandardSplit(WEIGHTS[str(weights)].benchmark).split_of
        return {name: "" for name, split in split_of.items() if split == "train"}
    path = Path(weights)
    if not weights or path in followed:
        return {}
    if path.suffix.lower() == ".keras" and path.is_file():
        stored = _stored_in_model(path)
        # A run's model from before models held their classes.
        return stored if stored or path.name != "model.keras" else classes_seen_by(path.parent, followed)
    try:
        run = json.loads((path / "config.json").read_text(encoding="utf-8-sig"))
        trained = run.get("trained_classes", [])
        if isinstance(trained, dict):
            return trained
        # Format 1 lists only its own classes, by name.
        return classes_seen_by(run["config"]["init"], [*followed, path]) | dict.fromkeys(trained, "")
    except (OSError, ValueError, KeyError):  # it is no run, or is gone
        return {}


def trained_among(trained: TrainedClasses, records: Records, classes: Iterable[int]) -> list[str]:
    """The names of those of these classes that are named like a trained one, perhaps inside a folder."""
    names = [records.class_names[number] for number in classes]
    return [name for name in names if name in trained or name.rpartition("/")[2] in trained]


def holds_trained_pictures(trained: TrainedClasses, records: Records) -> bool:
    """Whether a trained class is in the records, by its picture and not by its name alone."""
    for name, start, count in zip(
        records.class_names, records.class_starts, records.class_counts, strict=True
    ):
        if trained.get(name) and np.uint64(int(trained[name], 16)) in records.hashes[start : start + count]:
            return True
    return False


def _stored_in_model(file: Path) -> TrainedClasses:
    try:
        with zipfile.ZipFile(file) as archive:
            return dict(json.loads(archive.read("config.json"))["config"].get("trained_classes", []))
    except (OSError, ValueError, KeyError, zipfile.BadZipFile):  # loading its weights says what is wrong
        return {}
