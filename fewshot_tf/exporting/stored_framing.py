"""The file in a SavedModel that says how its pictures are framed, so that `serve` can read them itself."""

import dataclasses
from pathlib import Path

from pipelines.errors import UserError
from pipelines.framing import Framing, Tones, WholeFraming
from pipelines.storage import read_versioned_json, write_json

FRAMING_FILE = "assets.extra/framing.json"
FORMAT = 1


def write_framing(folder: Path, framing: Framing) -> None:
    fields = dataclasses.asdict(framing)
    write_json(folder / FRAMING_FILE, {"format": FORMAT, **fields, "tones": framing.tones.to_json()})


def read_framing(folder: Path) -> Framing | None:
    """None for an export that has no such file. The first releases wrote none."""
    file = folder / FRAMING_FILE
    if not file.exists():
        return None
    stored = read_versioned_json(file, FORMAT)
    try:
        tones = Tones.from_json(stored["tones"])
        if "rows" in stored:
            return WholeFraming(stored["size"], rows=stored["rows"], columns=stored["columns"], tones=tones)
        return Framing(stored["size"], stored["crop"], tones=tones)
    except (KeyError, TypeError, ValueError) as error:
        raise UserError(f"{file} is damaged ({error}). Copy it again, or run `export` again.") from error
