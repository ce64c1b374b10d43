"""Finding out whether a source's pictures have fewer pixels than their framing takes."""

import contextlib
import statistics
from collections.abc import Callable

import numpy as np
from PIL import Image

from pipelines.errors import UserError
from pipelines.framing import Framing
from pipelines.sources.source import Source

SAMPLE = 9


class _Measuring(Framing):
    """Gives a picture's short side in the place of its pixels, whatever kind of source holds it."""

    def apply(self, picture: Image.Image) -> np.ndarray:
        return np.array([[min(picture.size)]])

    def apply_in_bands(self, size: tuple[int, int], part: Callable[..., Image.Image]) -> np.ndarray:
        return np.array([[min(size)]])


def side_if_small(source: Source, framing: Framing) -> int | None:
    """The median short side of a sample, if it is less than the framing crops from."""
    pictures, sides = [picture for group in source.classes for picture in group.pictures], []
    for picture in pictures[:: len(pictures) // SAMPLE + 1]:
        with contextlib.suppress(UserError):  # writing the records names every unreadable file
            sides.append(picture.read(_Measuring(framing.size, framing.crop)).item())
    side = statistics.median_low(sides) if sides else None
    return side if side and side < framing.short_side else None
