"""A folder of pictures, which may grow and change while it is being embedded."""

import hashlib
import json
import os
import time
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from fewshot_tf.classifier.examples import pixel_digest
from fewshot_tf.classifier.inputs import Named, read_in_batches
from fewshot_tf.classifier.source import QUICK_BACKBONE
from fewshot_tf.reports.classifier.sorted_copies import is_within
from pipelines.errors import UserError
from pipelines.walk import picture_names, portable

if TYPE_CHECKING:
    from fewshot_tf.classifier.encoder import Encoder

MOST_PICTURES, BATCH, INDEX_FORMAT = 50_000, 8, 1
LONG_WAIT_SECONDS = 300


@dataclass(eq=False)
class HeapPicture:
    """One state of a file. A file that changes becomes another `HeapPicture`, under the same name."""

    name: str
    """Relative to the heap, with forward slashes."""
    path: Path
    id: str
    """A digest of its place, size and time, which is all that a page may ask for it by."""
    digest: str = ""
    features: np.ndarray | None = None
    direction: np.ndarray = None  # type: ignore[assignment]
    """As `Encoder.directions` gives it. It is set before `features`."""
    fault: str | None = None

    @property
    def named(self) -> Named:
        return Named(str(self.path), self.path)

    @property
    def is_waiting(self) -> bool:
        return self.features is None and not self.fault


class Heap:
    """One thread scans and embeds. Others may read, since `pictures` is replaced and never changed."""

    def __init__(self, folder: Path, leave_out: Path | None = None) -> None:
        if not folder.is_dir():
            raise UserError(f"{folder} is no folder. Name a folder of pictures.")
        self.folder, self._leave_out = folder, leave_out
        self.pictures: dict[str, HeapPicture] = {}
        """By id, in the order of their names."""
        self._seconds, self._timed = 0.0, 0.0
        self.scan(quiet=False)
        if not self.pictures:
            raise UserError(f"There are no pictures in {folder}. Name another folder.")

    @property
    def embedded(self) -> list[HeapPicture]:
        return [picture for picture in self.pictures.values() if picture.features is not None]

    @property
    def waiting(self) -> list[HeapPicture]:
        """Shuffled by their names, so that the first to be embedded are a fair sample."""
        return sorted((one for one in self.pictures.values() if one.is_waiting), key=shuffled)

    def scan(self, quiet: bool = True) -> bool:
        """Look at the folder again, and say whether anything has changed."""
        names, root = picture_names(self.folder, quiet=quiet), os.path.abspath(self.folder)
        if self._leave_out and is_within(self._leave_out, self.folder):
            copies = Path(os.path.relpath(self._leave_out, root)).as_posix() + "/"
            names = [name for name in names if not name.startswith(copies)]
        if len(names) > MOST_PICTURES:
            raise UserError(
                f"{self.folder} has {len(names):,} pictures, and the limit is {MOST_PICTURES:,}. Label a "
                "part of them, and give the rest to `predict`."
            )
        ids = {_file_id(os.path.join(root, name)): name for name in names}
        if ids.keys() == self.pictures.keys():
            return False
        old = self.pictures
        self.pictures = {
            id: old.get(id) or HeapPicture(name, self.folder / name, id) for id, name in ids.items()
        }
        return True

    def recall(self, encoder: "Encoder") -> None:
        """Take from the cache the features of files that are as they were, without decoding them."""
        digests = {}
        with suppress(OSError), self._index(encoder).open("rb") as lines:
            for line in lines:
                with suppress(ValueError):  # it was cut short
                    digests.update(json.loads(line))
        for picture in self.waiting:
            if picture.id in digests:
                features, lacking = encoder.recall([digests[picture.id]])
                if not lacking:
                    _settle([picture], [digests[picture.id]], features, encoder)

    def embed(self, encoder: "Encoder", pictures: Sequence[HeapPicture]) -> None:
        started = time.monotonic()
        batches = read_in_batches((picture.named for picture in pictures), encoder.framing)
        reads = dict(zip(pictures, (read for batch in batches for read in batch), strict=True))
        for picture, read in reads.items():
            picture.fault = read.fault
        if not (readable := {picture: read for picture, read in reads.items() if read.pixels is not None}):
            return
        digests = [pixel_digest(read.pixels) for read in readable.values()]  # type: ignore[arg-type]
        _settle([*readable], digests, encoder.embed_batch([*readable.values()]), encoder)
        with suppress(OSError), self._index(encoder).open("a") as index:
            index.write("\n" + json.dumps({picture.id: picture.digest for picture in readable}))
        self._seconds = 0.7 * self._seconds + time.monotonic() - started
        self._timed = 0.7 * self._timed + len(readable)

    def seconds_for(self, count: int) -> float | None:
        """To embed so many at the recent pace; None until the first, slow batches have faded."""
        return count * self._seconds / self._timed if self._timed >= 2 * BATCH else None

    def _index(self, encoder: "Encoder") -> Path:
        place = hashlib.sha256(os.fsencode(os.path.abspath(self.folder))).hexdigest()[:16]
        return encoder.cache.folder / f"heap-{INDEX_FORMAT}-{place}.jsonl"


def shuffled(picture: HeapPicture) -> bytes:
    """A sorting key that is the same on every machine."""
    return hashlib.md5(portable(picture.name).encode(), usedforsecurity=False).digest()


def quicker_way(seconds: float | None, backbone: str) -> str | None:
    """Advice, if the wait is long and the backbone is not the quick one."""
    if not seconds or seconds < LONG_WAIT_SECONDS or backbone in (QUICK_BACKBONE, "resnet18"):
        return None
    return (
        f"Embedding will take about {seconds / 60:.0f} more minutes. `backbone={QUICK_BACKBONE}` is the "
        "quick one, though less accurate."
    )


def _settle(
    pictures: list[HeapPicture], digests: list[str], features: np.ndarray, encoder: "Encoder"
) -> None:
    for picture, digest, row, direction in zip(
        pictures, digests, features, encoder.directions(features), strict=True
    ):
        picture.digest, picture.direction = digest, direction
        picture.features = row


def _file_id(path: str) -> str:
    try:
        status = os.stat(path)
        state = f"{status.st_size} {status.st_mtime_ns}"
    except OSError:  # a broken link, which reading will report
        state = ""
    return hashlib.sha256(os.fsencode(f"{path} {state}")).hexdigest()[:20]
