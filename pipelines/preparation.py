"""Turning a source into records, once."""

import hashlib
import json
from dataclasses import asdict
from pathlib import Path

import numpy as np
from filelock import FileLock

from pipelines.framing import Framing
from pipelines.progress import log, progress_bar
from pipelines.records import INDEX, INDEX_ROW, MANIFEST, NAMES, RECORDS_FORMAT, Records
from pipelines.sources import DataSpec
from pipelines.sources.source import Source
from pipelines.storage import cache_folder, replacing, write_json
from pipelines.tfrecord import encode_record

PICTURES_PER_SHARD = 4096


def open_records(
    data: str, framing: Framing | None = None, *, split_seed: int = 0, skip_unreadable: bool = False
) -> Records:
    """The records of `--data`, prepared now if they are missing or stale."""
    spec = DataSpec.parse(data)
    framing = framing or spec.framing
    source = spec.read(split_seed)
    fingerprint = source.fingerprint()
    key = hashlib.sha256(repr((str(spec), framing, split_seed)).encode()).hexdigest()[:12]
    folder = cache_folder("records") / f"{spec.kind}-{framing.size}px-{key}"
    with FileLock(f"{folder}.lock"):
        if (folder / MANIFEST).exists():
            records = Records(folder)
            if records.manifest["fingerprint"] == fingerprint:
                return records
            log.info("%s has changed since its records were made; preparing them again.", spec)
        with replacing(folder) as partial:
            _write_records(partial, source, framing, fingerprint, spec.benchmark)
    return Records(folder)


def _write_records(folder: Path, source: Source, framing: Framing, fingerprint: str, benchmark: str) -> None:
    folder.mkdir()
    labelled = [(label, picture) for label, group in enumerate(source.classes) for picture in group.pictures]
    index = np.zeros(len(labelled), INDEX_ROW)
    shards = []
    with progress_bar("Preparing records", len(labelled), "picture") as bar:
        for shard, first in enumerate(range(0, len(labelled), PICTURES_PER_SHARD)):
            shards.append(f"pictures-{shard:05d}.tfrecord")
            with (folder / shards[-1]).open("wb") as file:
                for row, (label, picture) in enumerate(labelled[first : first + PICTURES_PER_SHARD], first):
                    pixels = picture.read(framing).tobytes()
                    record = encode_record(pixels, label, picture.name)
                    pixel_hash = int.from_bytes(hashlib.sha256(pixels).digest()[:8])
                    index[row] = (shard, file.tell(), len(record), label, pixel_hash)
                    file.write(record)
                    bar.update()
    np.save(folder / INDEX, index)
    (folder / NAMES).write_text(json.dumps([picture.name for _, picture in labelled]), encoding="utf-8")
    classes = [{"name": c.name, "split": c.split, "count": len(c.pictures)} for c in source.classes]
    digest = hashlib.sha256(json.dumps(classes).encode() + index["hash"].tobytes()).hexdigest()
    manifest = {
        "format": RECORDS_FORMAT,
        "benchmark": benchmark,
        "framing": asdict(framing),
        "fingerprint": fingerprint,
        "digest": digest,
        "shards": shards,
        "classes": classes,
    }
    write_json(folder / MANIFEST, manifest)
