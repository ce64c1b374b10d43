"""From the name of the data to classes of pictures."""

import os
import re
from dataclasses import dataclass
from pathlib import Path

from pipelines.errors import UserError, unknown_name
from pipelines.framing import Framing
from pipelines.records import framing_in, holds_records, read_manifest
from pipelines.sources.packed import PackedSource
from pipelines.sources.source import PictureFile, Source

PAPERS_FRAMING = Framing(84, 84 / 92)  # the short side to 92 pixels, then the central 84
FRAMINGS = {
    "demo": Framing(28),
    "omniglot": Framing(28),
    "miniimagenet": PAPERS_FRAMING,
    "tieredimagenet": PAPERS_FRAMING,
    "cub": PAPERS_FRAMING,
    "cifarfs": Framing(32),
    "custom": Framing(84),
}
PREFIXES = ("omniglot", "miniimagenet", "tieredimagenet", "cub", "cifarfs", "tfds")
IN_TFDS = ("omniglot", "cifarfs")


@dataclass(frozen=True)
class DataSpec:
    """A parsed `data`. The kind is a prefix, `demo`, `own` (a folder, a table or a zip) or `records`.

    The location is an absolute path, a TFDS name, or `tfds` for a benchmark that comes from there.
    """

    kind: str
    location: str = ""

    @classmethod
    def parse(cls, text: str) -> "DataSpec":
        text = os.fspath(text)
        if text == "demo":
            return cls("demo")
        if not text.strip():
            raise UserError(
                "The name of the data is empty. Give a folder, a table, a zip, NAME:PATH or demo."
            )
        prefix, colon, location = text.partition(":")
        kind = re.sub("[-_]", "", prefix.lower())
        if os.path.exists(text) or (kind not in PREFIXES and not (colon and re.fullmatch(r"\w\w+", kind))):
            kind, location = "own", text
        elif kind not in PREFIXES:
            raise unknown_name("data source", prefix, PREFIXES)
        elif not location:
            what = (
                "the set's name, as in tfds:cifar100" if kind == "tfds" else f"its folder, as in {kind}:PATH"
            )
            raise UserError(f"'{text}' needs {what}" + (f", or {kind}:tfds." if kind in IN_TFDS else "."))
        path = Path(os.path.realpath(os.path.expanduser(location)))
        if kind == "tfds":
            is_folder = location.startswith((".", "/", "~")) or (path / "dataset_info.json").is_file()
            return cls(kind, str(path) if is_folder else location)
        if location == "tfds" and kind in IN_TFDS:
            return cls(kind, location)
        if kind == "own" and path.is_file():
            # A table's paths are relative to where it is seen, even if it is a link into some store.
            seen = Path(location).expanduser()
            path = seen.parent.resolve() / seen.name
        return cls("records" if holds_records(path) else kind, str(path))

    def __str__(self) -> str:
        return f"{self.kind}:{self.location}" if self.kind in PREFIXES else self.location or self.kind

    @property
    def benchmark(self) -> str:
        """The benchmark whose defaults apply, or "custom"."""
        if self.kind == "records":
            return read_manifest(Path(self.location))["benchmark"]
        return self.kind if self.kind in FRAMINGS else "custom"

    @property
    def framing(self) -> Framing:
        """The default framing."""
        if self.kind == "records":
            return framing_in(read_manifest(Path(self.location)))
        return FRAMINGS[self.benchmark]

    def contains(self, path: Path) -> bool:
        """Whether writing to this path would change the source."""
        return os.path.isabs(self.location) and path.resolve().is_relative_to(self.location)

    def read(self, split_seed: int = 0) -> Source | PackedSource:
        from pipelines.sources import (
            cifarfs,
            cub,
            division,
            labelled,
            miniimagenet,
            omniglot,
            tfds,
            tieredimagenet,
        )

        root = Path(self.location)
        if self.kind == "demo":
            from pipelines.sources.demo import read_demo  # imports Matplotlib

            return read_demo()
        if self.kind == "own":
            files = labelled.list_files(root)
            pictures = [(file.label, file.split, PictureFile(file.name, file.path)) for file in files]
            return division.divided(pictures, split_seed)
        if self.kind == "tfds":
            return tfds.read_tfds(self.location, split_seed)
        if self.location == "tfds":
            return (
                cifarfs.read_cifarfs_from_tfds()
                if self.kind == "cifarfs"
                else omniglot.read_omniglot_from_tfds()
            )
        if not root.is_dir():
            raise UserError(
                f"There is no folder {root}. Check the path after '{self.kind}:', or unpack the archive."
            )
        readers = {
            "omniglot": omniglot.read_omniglot,
            "miniimagenet": miniimagenet.read_miniimagenet,
            "tieredimagenet": tieredimagenet.read_tieredimagenet,
            "cub": cub.read_cub,
            "cifarfs": cifarfs.read_cifarfs,
        }
        return readers[self.kind](root)
