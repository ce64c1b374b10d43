"""Pictures whose stored pixels are identical."""

from typing import NamedTuple

import numpy as np

from pipelines.records import Records


class Duplicates(NamedTuple):
    """Groups of picture numbers. A group is listed once, under the widest gap that it spans."""

    across_splits: list[np.ndarray]
    across_classes: list[np.ndarray]
    within_classes: list[np.ndarray]


def find_duplicates(records: Records) -> Duplicates:
    order = np.argsort(records.hashes, kind="stable")
    _, starts, counts = np.unique(records.hashes[order], return_index=True, return_counts=True)
    groups = [
        order[start : start + n] for start, n in zip(starts[counts > 1], counts[counts > 1], strict=True)
    ]
    found = Duplicates([], [], [])
    for group in sorted(groups, key=lambda group: group[0]):
        labels = records.labels[group]
        if len(set(records.class_splits[labels])) > 1:
            found.across_splits.append(group)
        elif len(set(labels)) > 1:
            found.across_classes.append(group)
        else:
            found.within_classes.append(group)
    return found
