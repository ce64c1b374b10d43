"""Labelled pictures or features in memory, read like records."""

import zipfile
from pathlib import Path
from typing import Any

import numpy as np

from pipelines.errors import UserError
from pipelines.progress import log


class LabelledArrays:
    """Items numbered class by class, all in one split."""

    benchmark = "custom"

    def __init__(self, items: Any, labels: Any, split: str, names: Any = None) -> None:
        self.items, labels = np.asarray(items), np.asarray(labels)
        labels = labels[:, 0] if labels.shape[1:] == (1,) else labels  # as Keras's data sets have them
        if self.items.ndim < 2 or labels.shape != self.items.shape[:1] or labels.dtype == object:
            raise UserError(
                f"The items have shape {self.items.shape} and the labels {labels.shape}. Give a row for each "
                "item, and one number or one name as its label."
            )
        if self.items.dtype.kind not in "uif" or not np.isfinite(self.items).all():
            raise UserError("The items hold NaN, infinity or what is no number. Remove those rows.")
        if labels.dtype.kind == "f" and np.isnan(labels).any():
            raise UserError("A label is NaN. Remove the rows that have no label.")
        self.dtype = np.uint8 if self.items.dtype == np.uint8 and self.items.ndim == 4 else np.float32
        class_names, classes, self.class_counts = np.unique(labels, return_inverse=True, return_counts=True)
        self._rows = np.argsort(classes, kind="stable")
        self.labels, self.class_names = classes[self._rows], class_names.astype(str).tolist()
        self.class_starts = np.cumsum(self.class_counts) - self.class_counts
        self.names = (self._rows if names is None else np.asarray(names)[self._rows]).astype(str).tolist()
        self.class_splits = np.full(len(class_names), split)

    def __len__(self) -> int:
        return len(self.items)

    def classes_in(self, split: str) -> np.ndarray:
        return np.flatnonzero(self.class_splits == split)

    def pictures_in(self, split: str) -> np.ndarray:
        return np.flatnonzero((self.class_splits == split)[self.labels])

    def read(self, numbers: np.ndarray) -> np.ndarray:
        return self.items[self._rows[numbers]].astype(self.dtype, copy=False)


def read_features(path: Path) -> tuple[LabelledArrays, np.ndarray | None]:
    """An `.npz` file's `features` and `labels` as test classes, and its `centre` if it has one.

    A row whose label is empty, as `embed` writes for an unlabelled picture, belongs to no class.
    """
    try:
        with np.load(path) as file:
            arrays = {name: file[name] for name in ("features", "labels", "paths", "centre") if name in file}
    except (OSError, ValueError, TypeError, EOFError, zipfile.BadZipFile) as error:
        raise UserError(
            f"{path} cannot be read as plain arrays ({str(error).split('. ')[0]}). Write it with "
            "numpy.savez(file, features=…, labels=…), with labels that are numbers or text."
        ) from error
    features = arrays.get("features")
    labels = arrays.get("labels")
    centre = arrays.get("centre")
    names = arrays.get("paths")
    if features is None or labels is None or features.ndim != 2:
        raise UserError(f"{path} needs the arrays 'features', [count, dim], and 'labels', [count]. Add them.")
    if centre is not None and centre.shape != features.shape[1:]:
        raise UserError(f"{path} has a 'centre' of shape {centre.shape}. Give one mean feature, or none.")
    if names is None or names.shape != features.shape[:1]:
        names = np.arange(len(features))
    if labels.dtype.kind in "US" and labels.size == len(features):
        labels = labels.ravel()
        has_label = np.char.str_len(np.char.strip(labels)) > 0
        if not has_label.all():
            log.warning("Left out %d rows of %s that have no label.", np.count_nonzero(~has_label), path)
            features, labels, names = features[has_label], labels[has_label], names[has_label]
    try:
        return LabelledArrays(features, labels, "test", names), centre
    except UserError as error:
        raise UserError(f"{path}: {error}") from error
