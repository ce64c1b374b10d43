"""The three files with which `tfds.builder_from_directory` reads a records folder.

Written here so that preparing data needs neither TFDS nor TensorFlow.
"""

import json
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

INFO, FEATURES, LABELS = TFDS_FILES = ("dataset_info.json", "features.json", "label.labels.txt")


def shard_name(split: str, number: int, count: int) -> str:
    return f"pictures-{split}.tfrecord-{number:05d}-of-{count:05d}"


def write_tfds_metadata(
    folder: Path, size: int, class_names: Sequence[str], shard_lengths: Mapping[str, Sequence[int]]
) -> None:
    template = "{DATASET}-{SPLIT}.{FILEFORMAT}-{SHARD_X_OF_Y}"
    info = {
        "name": "pictures",
        "version": "1.0.0",
        "fileFormat": "tfrecord",
        "supervisedKeys": {"tuple": {"items": [{"featureKey": "image"}, {"featureKey": "label"}]}},
        "splits": [
            {"name": split, "filepathTemplate": template, "shardLengths": lengths}
            for split, lengths in shard_lengths.items()
        ],
    }
    pixels = {"dtype": "uint8", "encoding": "bytes", "shape": {"dimensions": [size, size, 3]}}
    columns = {
        "image": _feature("tensor_feature.Tensor", tensor=pixels),
        "label": _feature("class_label_feature.ClassLabel", classLabel={"numClasses": len(class_names)}),
        "name": _feature("text_feature.Text", text={}),
    }
    features = _feature("features_dict.FeaturesDict", featuresDict={"features": columns})
    # TFDS takes a line for a name and strips it, so names with odd spaces are quoted to stay distinct.
    lines = [name if name and name == " ".join(name.split()) else json.dumps(name) for name in class_names]
    (folder / INFO).write_text(json.dumps(info), encoding="utf-8")
    (folder / FEATURES).write_text(json.dumps(features, indent=2), encoding="utf-8")
    (folder / LABELS).write_text("".join(f"{line}\n" for line in lines), encoding="utf-8")


def _feature(python_class: str, **content: Any) -> dict[str, Any]:
    return {"pythonClassName": f"tensorflow_datasets.core.features.{python_class}", **content}
