"""Writing a source's pictures as a records folder, a shard to a worker."""

import json
import shutil
from collections import defaultdict
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from pipelines.errors import UserError, some_of
from pipelines.framing import UNMEASURED, Framing, Tones
from pipelines.picture_sizes import typical_side
from pipelines.pictures import UnreadablePicture, measure_tones
from pipelines.progress import progress_bar
from pipelines.records import INDEX, INDEX_ROW, MANIFEST, NAMES, RECORDS_FORMAT, content_digest, pixel_hash
from pipelines.sources.source import SPLITS, Picture, PictureFile, Source
from pipelines.storage import write_json
from pipelines.tfds_metadata import shard_name, write_tfds_metadata
from pipelines.tfrecord import encode_record
from pipelines.uncropped import MOST_AREA, write_uncropped
from pipelines.workers import results_of

# Enough shards to keep many cores busy and the progress bar moving.
SHARDS, FEWEST_PER_SHARD = 256, 32


class ShardPlan(NamedTuple):
    path: Path
    split: str
    framing: Framing
    pictures: list[tuple[int, Picture]]
    """Each with its class's number."""


class Shard(NamedTuple):
    path: Path
    split: str
    rows: np.ndarray
    names: list[str]
    unreadable: list[UnreadablePicture]


def write_records(
    folder: Path,
    source: Source,
    framing: Framing,
    skip_unreadable: bool,
    origin: dict[str, Any],
    uncropped: bool = False,
) -> None:
    """Fill an existing folder. `origin` joins the manifest, which is written last.

    Unless the framing brings tones, they are measured.
    `uncropped` also keeps the training pictures whole, if they are larger than the framed ones.
    """
    if framing.tones == UNMEASURED:
        framing = framing.with_tones(_measured_tones(source))
    side = typical_side(source, framing)
    uncropped = uncropped and side > framing.size and bool(_members(source, "train"))
    _check_space(folder, source, framing, uncropped)
    shards = _write_shards(folder, source, framing)
    notes = list(source.notes)
    unreadable = {str(error.path): error.reason for shard in shards for error in shard.unreadable}
    if unreadable:
        kept = {int(label) for shard in shards for label in np.unique(shard.rows["label"])}
        if not skip_unreadable or not kept:
            raise _unreadable_error(unreadable, can_skip=bool(kept))
        notes.append(f"Skipped what could not be read ({len(unreadable):,}): {some_of(list(unreadable))}.")
        emptied = [group.name for label, group in enumerate(source.classes) if label not in kept]
        if emptied:
            notes.append(f"Left out classes with no readable picture: {some_of(emptied)}.")
            # Records carry their class's number, and the numbers have moved.
            for shard in shards:
                shard.path.unlink()
            source = replace(source, classes=[source.classes[label] for label in sorted(kept)])
            shards = _write_shards(folder, source, framing)
    files, lengths = _name_shards(shards)
    shards = [shard for shard in shards if shard.names]
    index = np.concatenate([shard.rows for shard in shards])
    index["shard"] = np.arange(len(shards)).repeat([len(shard.names) for shard in shards])
    counts = np.bincount(index["label"]).tolist()
    classes = [
        {"name": group.name, "split": group.split, "count": count}
        for group, count in zip(source.classes, counts, strict=True)
    ]
    np.save(folder / INDEX, index)
    names = [name for shard in shards for name in shard.names]
    (folder / NAMES).write_text(json.dumps(names), encoding="utf-8")
    write_tfds_metadata(folder, framing.size, [group.name for group in source.classes], lengths)
    if uncropped:
        write_uncropped(folder, _members(source, "train"), framing)
    manifest = {
        "format": RECORDS_FORMAT,
        **origin,
        "framing": {"size": framing.size, "crop": framing.crop},
        "tones": framing.tones.to_json(),
        "small_side": side if side < framing.short_side else None,
        "uncropped": uncropped,
        "digest": content_digest(classes, index),
        "notes": notes,
        "skipped": unreadable,
        "shards": files,
        "classes": classes,
    }
    write_json(folder / MANIFEST, manifest)


def _measured_tones(source: Source) -> Tones:
    """Test pictures have no say, unless there are no others."""
    members = _members(source, "train") + _members(source, "val") or _members(source, "test")
    return measure_tones(picture.path for _, picture in members if isinstance(picture, PictureFile))


def _members(source: Source, split: str) -> list[tuple[int, Picture]]:
    """A split's pictures, each with its class's number."""
    classes = [(label, group) for label, group in enumerate(source.classes) if group.split == split]
    return [(label, picture) for label, group in classes for picture in group.pictures]


def _write_shards(folder: Path, source: Source, framing: Framing) -> list[Shard]:
    total = sum(len(group.pictures) for group in source.classes)
    step = max(FEWEST_PER_SHARD, total // SHARDS)
    plans = []
    for split in SPLITS:
        members = _members(source, split)
        plans += [
            ShardPlan(folder / f"{split}-{first}", split, framing, members[first : first + step])
            for first in range(0, len(members), step)
        ]
    shards = []
    with (
        results_of(_write_shard, plans) as results,
        progress_bar("Preparing records", total, "picture") as bar,
    ):
        for shard in results:
            shards.append(shard)
            bar.update(len(shard.names) + len(shard.unreadable))
    return shards


def _write_shard(plan: ShardPlan) -> Shard:
    rows, names, unreadable, offset = [], [], [], 0
    with plan.path.open("wb", buffering=2**20) as file:
        for label, picture in plan.pictures:
            try:
                pixels = picture.read(plan.framing).tobytes()
            except UnreadablePicture as error:
                unreadable.append(UnreadablePicture(error.path, error.reason))  # without its frames' pixels
                continue
            length = file.write(encode_record(pixels, label, picture.name))
            rows.append((0, offset, length, label, pixel_hash(pixels)))
            names.append(picture.name)
            offset += length
    return Shard(plan.path, plan.split, np.array(rows, INDEX_ROW), names, unreadable)


def _name_shards(shards: list[Shard]) -> tuple[list[str], dict[str, list[int]]]:
    """Give the shards TFDS's names, which hold their number, and drop empty ones."""
    by_split = defaultdict(list)
    for shard in shards:
        if shard.names:
            by_split[shard.split].append(shard)
        else:
            shard.path.unlink()
    files = [
        shard.path.rename(shard.path.with_name(shard_name(split, number, len(group)))).name
        for split, group in by_split.items()
        for number, shard in enumerate(group)
    ]
    return files, {split: [len(shard.names) for shard in group] for split, group in by_split.items()}


def _check_space(folder: Path, source: Source, framing: Framing, uncropped: bool) -> None:
    count = sum(len(group.pictures) for group in source.classes)
    if not count:
        raise UserError("The data holds no labelled picture. Choose a set that has labels.")
    uncropped_count = len(_members(source, "train")) if uncropped else 0
    needed = (count + MOST_AREA * uncropped_count) * framing.size**2 * 3
    free = shutil.disk_usage(folder).free
    if needed > free:
        raise UserError(
            f"{count:,} pictures at {framing.size} px need {needed / 1e9:.1f} GB, but {folder.parent} has "
            f"{free / 1e9:.1f} GB free. Lower `size`, or put the records on a larger disk with "
            "FEWSHOT_TF_CACHE or the command `prepare`."
        )


def _unreadable_error(reasons: dict[str, str], can_skip: bool) -> UserError:
    files, them = ("1 file", "it") if len(reasons) == 1 else (f"{len(reasons):,} files", "them")
    listing = "".join(f"  {path}: {reason}\n" for path, reason in sorted(reasons.items()))
    skip = f", or pass `skip_unreadable=True` to go on without {them}" if can_skip else ""
    return UserError(f"{files} cannot be read:\n{listing}Replace or remove {them}{skip}.")
