"""From what follows `--data` to classes of pictures."""

from dataclasses import dataclass
from pathlib import Path

from pipelines.errors import UserError, unknown_name
from pipelines.framing import Framing
from pipelines.sources.source import Source

FRAMINGS = {
    "demo": Framing(28),
    "omniglot": Framing(28),
    "miniimagenet": Framing(84, 84 / 92),
}


@dataclass(frozen=True)
class DataSpec:
    """A parsed `--data`: the kind of source, and its absolute place."""

    kind: str
    location: str = ""

    @classmethod
    def parse(cls, text: str) -> "DataSpec":
        kind, _, location = text.partition(":")
        if kind not in FRAMINGS:
            raise unknown_name("data source", kind, FRAMINGS)
        return cls(kind, str(Path(location).expanduser().resolve()) if kind != "demo" else "")

    def __str__(self) -> str:
        return f"{self.kind}:{self.location}" if self.location else self.kind

    @property
    def benchmark(self) -> str:
        """The benchmark whose defaults apply, or "custom"."""
        return self.kind

    @property
    def framing(self) -> Framing:
        """The default framing."""
        return FRAMINGS[self.kind]

    def read(self, split_seed: int = 0) -> Source:
        from pipelines.sources import demo, miniimagenet, omniglot

        if self.kind == "demo":
            return demo.read_demo()
        root = Path(self.location)
        if not root.is_dir():
            raise UserError(f"There is no folder {root}. Check the path after '{self.kind}:'.")
        readers = {"omniglot": omniglot.read_omniglot, "miniimagenet": miniimagenet.read_miniimagenet}
        return readers[self.kind](root)
