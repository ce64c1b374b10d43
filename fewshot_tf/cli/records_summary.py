"""What `prepare` prints: the splits, their smallest and largest classes, and duplicates."""

import numpy as np

from pipelines.duplicates import find_duplicates
from pipelines.records import Records
from pipelines.sources.source import SPLITS

GROUPS_SHOWN, COPIES_SHOWN = 10, 4


def summary(records: Records) -> str:
    totals = (
        f"{len(records):,} pictures in {len(records.class_names):,} classes, at {records.framing.size} px"
    )
    parts = [
        [totals, *_reading(records)],
        _split_table(records),
        records.notes,
        _duplicates(records),
        [f"Records: {records.folder}"],
    ]
    return "\n\n".join("\n".join(lines) for lines in parts if lines)


def _reading(records: Records) -> list[str]:
    lines = []
    if records.framing.tones.value_range:
        black, white = records.framing.tones.value_range
        lines.append(f"In pictures of over 8 bits, {black:.6g} is black and {white:.6g} is white.")
    if records.manifest.get("uncropped"):
        lines.append("The training pictures are also kept uncropped.")
    return lines


def _split_table(records: Records) -> list[str]:
    rows = [["split", "classes", "pictures", "smallest class", "largest class"]]
    for split in SPLITS:
        classes = records.classes_in(split)
        counts = records.class_counts[classes]
        ends = classes[[counts.argmin(), counts.argmax()]] if len(classes) else classes
        named = [f"{records.class_names[label]} ({records.class_counts[label]:,})" for label in ends]
        rows.append([split, f"{len(classes):,}", f"{counts.sum():,}", *(named or ["", ""])])
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return [
        "  ".join(
            f"{cell:{side}{width}}" for cell, side, width in zip(row, "<>><<", widths, strict=True)
        ).rstrip()
        for row in rows
    ]


def _duplicates(records: Records) -> list[str]:
    found = find_duplicates(records)
    lines = []
    for where, groups in zip(("across splits", "across classes", "within a class"), found, strict=True):
        if groups:
            lines.append(f"Duplicates {where}: {len(groups):,}")
            lines += [f"  {_copies(records, group)}" for group in groups[:GROUPS_SHOWN]]
        if len(groups) > GROUPS_SHOWN:
            lines.append(f"  and {len(groups) - GROUPS_SHOWN:,} more")
    return lines or ["No duplicates."]


def _copies(records: Records, group: np.ndarray) -> str:
    shown = [_placed(records, number) for number in group[:COPIES_SHOWN]]
    return " = ".join(shown + ([f"{len(group) - COPIES_SHOWN:,} more"] if len(group) > COPIES_SHOWN else []))


def _placed(records: Records, number: int) -> str:
    """A picture's name with its split, and with its class unless the name shows that."""
    name, label = records.names[number], records.labels[number]
    place = [] if f"{records.class_names[label]}/" in name else [records.class_names[label]]
    return f"{name} ({', '.join([*place, records.class_splits[label]])})"
