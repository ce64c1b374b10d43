"""How large a source's pictures are, and so whether a crop cuts anything. Both are judged on a sample."""

import contextlib
import statistics
import tempfile
from collections.abc import Callable
from pathlib import Path

import numpy as np
from PIL import Image

from pipelines.errors import UserError
from pipelines.framing import Framing
from pipelines.progress import log
from pipelines.sources import DataSpec
from pipelines.sources.source import Source

SIDE_SAMPLE, CROP_SAMPLE = 9, 32


class _Measuring(Framing):
    """Gives a picture's width and height in the place of its pixels, whatever kind of source holds it."""

    def apply(self, picture: Image.Image) -> np.ndarray:
        return np.array([picture.size])

    def apply_in_bands(self, size: tuple[int, int], part: Callable[..., Image.Image]) -> np.ndarray:
        return np.array([size])


def typical_side(source: Source, framing: Framing) -> int:
    """The median short side. A JPEG counts as it is decoded: at up to an eighth, if that is still ample."""
    sides = [min(size) for size in _sampled_sizes(source, framing, SIDE_SAMPLE)]
    return statistics.median_low(sides or [framing.short_side])


def warn_if_crop_cuts_nothing(spec: DataSpec, framing: Framing) -> None:
    """Records are left out, since they refuse any crop but their own."""
    if framing.crop == 1 or spec.kind == "records":
        return
    with tempfile.TemporaryDirectory() as folder:
        source = spec.read().unpacked(Path(folder, "spool"))
        sizes = _sampled_sizes(source, framing, CROP_SAMPLE)
    framed_already = sizes.count([framing.size, framing.size])
    if framed_already > len(sizes) / 2:
        log.warning(
            "`crop` has no effect on %s of these pictures: one that is already %d × %d is taken as framed. "
            "Give the larger originals, or another `size`.",
            "any" if framed_already == len(sizes) else "most",
            framing.size,
            framing.size,
        )


def _sampled_sizes(source: Source, framing: Framing, most: int) -> list[list[int]]:
    pictures = [picture for group in source.classes for picture in group.pictures]
    measuring = _Measuring(framing.size, framing.crop, tones=framing.tones)
    sizes = []
    for picture in pictures[:: len(pictures) // most + 1]:
        with contextlib.suppress(UserError):  # writing the records names every unreadable file
            sizes.append(picture.read(measuring).ravel().tolist())
    return sizes
