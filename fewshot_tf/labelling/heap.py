"""A folder of pictures, which may grow and change while it is being embedded."""

import hashlib
import json
import math
import os
import time
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from fewshot_tf.classifier import QUICK_BACKBONE, Encoder, PictureInput, pixel_digest, read_in_batches
from fewshot_tf.labelling.content import content_digest
from fewshot_tf.reports.classifier.sorted_copies import is_within
from pipelines.errors import UserError
from pipelines.storage import cache_folder
from pipelines.walk import picture_names, portable

MOST_PICTURES = 50_000
BATCH = 8
SAMPLE_SIZE = 500
INDEX_FORMAT = 2
LONG_WAIT_SECONDS = 300
# The share of its weight that a batch's pace keeps with each later batch.
PACE_MEMORY = 0.7


@dataclass(eq=False)
class HeapPicture:
    """One state of a file. A file that changes or moves becomes another `HeapPicture`."""

    name: str
    """Relative to the heap, with forward slashes."""
    path: Path
    id: str
    """A digest of its place, size and times, which is all that a page may ask for it by."""
    content: str = ""
    """Its `content_digest`, to which its label belongs."""
    pixel_digest: str = ""
    """Of its framed pixels, by which the cache and a classifier know it."""
    features: np.ndarray | None = None
    direction: np.ndarray = None  # type: ignore[assignment]
    """As `Encoder.directions` gives it. It is set before `features`."""
    fault: str | None = None

    @property
    def input(self) -> PictureInput:
        return PictureInput(str(self.path), self.path)

    @property
    def is_waiting(self) -> bool:
        return self.features is None and not self.fault

    def has_changed(self) -> bool:
        """Whether its file has gone, or is another by now."""
        return _file_id(os.path.abspath(self.path)) != self.id


class Heap:
    """One thread scans and embeds. Others may read, since `pictures` is replaced and never changed.

    Args:
        folder: where the pictures are.
        leave_out: a folder that may lie within it, and whose pictures do not count.
        scan_seconds: how long a scan may read new files. The rest join with later scans, so that a slow
            camera card does not hold up the page.
    """

    def __init__(self, folder: Path, leave_out: Path | None = None, scan_seconds: float = math.inf) -> None:
        if not folder.is_dir():
            raise UserError(f"{folder} is no folder. Name a folder of pictures.")
        self.folder = folder
        self.names: list[str] = []
        """Of all its picture files."""
        self.pictures: dict[str, HeapPicture] = {}
        """Those that have been read, by id, in the order of their names."""
        self.unread = 0
        self._leave_out = leave_out
        self._scan_seconds = scan_seconds
        self._contents = _Index(folder, "contents")
        self._recent_seconds = 0.0
        self._recent_pictures = 0.0
        self.scan(quiet=False)
        if not self.names:
            raise UserError(f"There are no pictures in {folder}. Name another folder.")

    @property
    def sample(self) -> list[PictureInput]:
        """Enough pictures to settle the tiles, and the range of values in pictures of over 8 bits."""
        paths = [self.folder / name for name in sorted(self.names, key=_shuffled_name)[:SAMPLE_SIZE]]
        return [PictureInput(str(path), path) for path in paths]

    @property
    def embedded(self) -> list[HeapPicture]:
        return [picture for picture in self.pictures.values() if picture.features is not None]

    @property
    def waiting(self) -> list[HeapPicture]:
        """Shuffled by their names, so that the first to be embedded are a fair sample."""
        return sorted((picture for picture in self.pictures.values() if picture.is_waiting), key=shuffled)

    @property
    def is_embedding(self) -> bool:
        return self.unread > 0 or any(picture.is_waiting for picture in self.pictures.values())

    def scan(self, quiet: bool = True) -> bool:
        """Look at the folder again, and say whether anything has changed."""
        self.names = self._list(quiet)
        root = os.path.abspath(self.folder)
        names = {_file_id(os.path.join(root, name)): name for name in self.names}
        if names.keys() == self.pictures.keys() and not self.unread:
            return False
        new = [
            HeapPicture(name, self.folder / name, id) for id, name in names.items() if id not in self.pictures
        ]
        self._read_contents(sorted(new, key=shuffled))
        known = self.pictures | {picture.id: picture for picture in new if picture.content}
        self.pictures = {id: known[id] for id in names if id in known}
        self.unread = len(names) - len(self.pictures)
        return True

    def recall(self, encoder: Encoder) -> None:
        """Take from the cache the features of files that are as they were, without decoding them."""
        # Pixels, and so their digests, depend on the framing.
        self._pixel_digests = _Index(self.folder, repr(encoder.framing))
        for picture in self.waiting:
            digest = self._pixel_digests.entries.get(picture.id)
            if digest:
                features, lacking = encoder.recall([digest])
                if not lacking:
                    _settle([picture], [digest], features, encoder)

    def embed(self, encoder: Encoder, pictures: Sequence[HeapPicture]) -> None:
        """After `recall`. A picture whose file has changed stays waiting, until a scan drops it."""
        started = time.monotonic()
        batches = read_in_batches((picture.input for picture in pictures), encoder.framing)
        readable = {}
        digests = []
        for picture, decoded in zip(
            pictures, [decoded for batch in batches for decoded in batch], strict=True
        ):
            if picture.has_changed():
                continue
            picture.fault = decoded.fault
            if decoded.pixels is not None:
                readable[picture] = decoded
                digests.append(pixel_digest(decoded.pixels))
        if not readable:
            return
        _settle(list(readable), digests, encoder.embed_batch(list(readable.values())), encoder)
        self._pixel_digests.add({picture.id: picture.pixel_digest for picture in readable})
        self._recent_seconds = PACE_MEMORY * self._recent_seconds + time.monotonic() - started
        self._recent_pictures = PACE_MEMORY * self._recent_pictures + len(readable)

    def seconds_for(self, count: int) -> float | None:
        """To embed so many at the recent pace; None until the first, slow batches have faded."""
        if self._recent_pictures < 2 * BATCH:
            return None
        return count * self._recent_seconds / self._recent_pictures

    def _list(self, quiet: bool) -> list[str]:
        names = picture_names(self.folder, quiet=quiet)
        if self._leave_out and is_within(self._leave_out, self.folder):
            copies = Path(os.path.abspath(self._leave_out)).relative_to(os.path.abspath(self.folder))
            names = [name for name in names if not name.startswith(f"{copies.as_posix()}/")]
        if len(names) > MOST_PICTURES:
            raise UserError(
                f"{self.folder} has {len(names):,} pictures, and the limit is {MOST_PICTURES:,}. Label a "
                "part of them, and give the rest to `predict`."
            )
        return names

    def _read_contents(self, pictures: list[HeapPicture]) -> None:
        deadline = time.monotonic() + self._scan_seconds
        read: dict[str, str] = {}
        for picture in pictures:
            picture.content = self._contents.entries.get(picture.id, "")
            if picture.content or (read and time.monotonic() > deadline):
                continue
            try:
                picture.content = content_digest(picture.path)
                read[picture.id] = picture.content
            except OSError as error:
                if not picture.has_changed():  # or the next scan knows better
                    picture.content = picture.id
                    picture.fault = str(error.strerror).lower()
        self._contents.add(read)


class _Index:
    """Something slow to find out about each file of a folder, kept in the cache by the file's id."""

    def __init__(self, folder: Path, subject: str) -> None:
        key = hashlib.sha256(os.fsencode(f"{INDEX_FORMAT} {os.path.abspath(folder)} {subject}")).hexdigest()
        self._path = cache_folder("heaps") / f"{key[:16]}.jsonl"
        self.entries: dict[str, str] = {}
        with suppress(OSError), self._path.open("rb") as lines:
            for line in lines:
                with suppress(ValueError):  # it was cut short
                    self.entries.update(json.loads(line))

    def add(self, entries: dict[str, str]) -> None:
        if not entries:
            return
        self.entries.update(entries)
        with suppress(OSError):  # without a cache, the next start is only slower
            self._path.parent.mkdir(parents=True, exist_ok=True)
            with self._path.open("a") as file:
                file.write("\n" + json.dumps(entries))


def shuffled(picture: HeapPicture) -> bytes:
    """A sorting key that is the same on every machine."""
    return _shuffled_name(picture.name)


def _shuffled_name(name: str) -> bytes:
    return hashlib.md5(portable(name).encode(), usedforsecurity=False).digest()


def quicker_way(seconds: float | None, backbone: str) -> str | None:
    """Advice, if the wait is long and the backbone is not the quick one."""
    if not seconds or seconds < LONG_WAIT_SECONDS or backbone in (QUICK_BACKBONE, "resnet18"):
        return None
    return (
        f"Embedding will take about {seconds / 60:.0f} more minutes. `backbone={QUICK_BACKBONE}` is the "
        "quick one, though less accurate."
    )


def _settle(pictures: list[HeapPicture], digests: list[str], features: np.ndarray, encoder: Encoder) -> None:
    directions = encoder.directions(features)
    for picture, digest, row, direction in zip(pictures, digests, features, directions, strict=True):
        picture.pixel_digest = digest
        picture.direction = direction
        picture.features = row


def _file_id(path: str) -> str:
    """A copy can be given another file's size and modification time, but not its change time."""
    try:
        status = os.stat(path)
        state = f"{status.st_size} {status.st_mtime_ns} {status.st_ctime_ns}"
    except OSError:  # a broken link, which reading will report
        state = ""
    return hashlib.sha256(os.fsencode(f"{path} {state}")).hexdigest()[:20]
