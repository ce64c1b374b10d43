"""Finding out whether a crop cuts anything from a source's pictures."""

import contextlib
import tempfile
from pathlib import Path

import numpy as np

from pipelines.errors import UserError
from pipelines.framing import Framing
from pipelines.progress import log
from pipelines.sources import DataSpec

SAMPLE = 32


def warn_if_crop_cuts_nothing(spec: DataSpec, framing: Framing) -> None:
    """Judged on a sample. Records are left out, since they refuse any crop but their own."""
    if framing.crop == 1 or spec.kind == "records":
        return
    unchanged = []
    with tempfile.TemporaryDirectory() as folder:
        source = spec.read().unpacked(Path(folder, "spool"))
        pictures = [picture for group in source.classes for picture in group.pictures]
        for picture in pictures[:: len(pictures) // SAMPLE + 1]:
            with contextlib.suppress(UserError):  # preparing the records names every unreadable file
                unchanged.append(np.array_equal(picture.read(framing), picture.read(Framing(framing.size))))
    if sum(unchanged) > len(unchanged) / 2:
        log.warning(
            "`crop` has no effect on %s of these pictures: one that is already %d × %d is taken as framed. "
            "Give the larger originals, or another `size`.",
            *("any" if all(unchanged) else "most", framing.size, framing.size),
        )
