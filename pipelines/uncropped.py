"""Training pictures kept whole and larger beside the records, for augmentation to crop from."""

import itertools
import math
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np

from pipelines.framing import Framing, Shrinking
from pipelines.pictures import UnreadablePicture
from pipelines.progress import progress_bar
from pipelines.records import UNCROPPED_INDEX, UNCROPPED_ROW, uncropped_shard_name
from pipelines.sources.source import Picture
from pipelines.tfrecord import encode_record
from pipelines.workers import results_of

# In framed pictures. A crop that keeps a fifth of the picture or more is then never enlarged.
MOST_AREA = 5
PICTURES_PER_SHARD = 512


class _ShardPlan(NamedTuple):
    folder: Path
    number: int
    framing: Shrinking
    pictures: Sequence[tuple[int, Picture]]


def write_uncropped(folder: Path, pictures: Sequence[tuple[int, Picture]], framing: Framing) -> None:
    """`pictures` are the training pictures in the records' order, each with its class's number."""
    shrinking = Shrinking(round(framing.size * math.sqrt(MOST_AREA)), tones=framing.tones)
    plans = [
        _ShardPlan(folder, number, shrinking, pictures[first : first + PICTURES_PER_SHARD])
        for number, first in enumerate(range(0, len(pictures), PICTURES_PER_SHARD))
    ]
    shards = []
    with (
        results_of(_write_shard, plans) as results,
        progress_bar("Keeping whole pictures", len(pictures), "picture") as bar,
    ):
        for rows in results:
            shards.append(rows)
            bar.update(len(rows))
    np.save(folder / UNCROPPED_INDEX, np.array(list(itertools.chain(*shards)), UNCROPPED_ROW))


def _write_shard(plan: _ShardPlan) -> list[tuple[int, ...]]:
    rows: list[tuple[int, ...]] = []
    with (plan.folder / uncropped_shard_name(plan.number)).open("wb") as file:
        for label, picture in plan.pictures:
            try:
                pixels = picture.read(plan.framing)
            except UnreadablePicture:  # the records have left it out too
                continue
            height, width, _ = pixels.shape
            content = pixels.tobytes()
            offset = file.tell()
            length = file.write(encode_record(content, label, picture.name))
            rows.append((plan.number, offset, length, height, width))
    return rows
