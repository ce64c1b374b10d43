"""How a picture of any shape becomes a model's input."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np
from PIL import Image

BAND_PIXELS = 2**22


@dataclass(frozen=True)
class Framing:
    """Keep the central square whose side is `crop` of the short side, resized to `size`.

    A picture that is already `size` × `size` is taken as framed, and left alone.
    """

    size: int
    crop: float = 1.0

    @property
    def shape(self) -> tuple[int, int]:
        """The input's rows and columns."""
        return self.size, self.size

    @property
    def short_side(self) -> int:
        """Of the smallest picture that need not be enlarged."""
        return round(self.size / self.crop)

    def apply(self, picture: Image.Image) -> np.ndarray:
        """An RGB picture as uint8 `[rows, columns, 3]`."""
        if picture.size != self.shape[::-1]:
            picture = picture.resize(self.shape[::-1], Image.Resampling.BICUBIC, self._box(*picture.size))
        return np.asarray(picture)

    def apply_in_bands(
        self, size: tuple[int, int], part: Callable[[int, int, int, int], Image.Image]
    ) -> np.ndarray:
        """`apply`'s pixels for a picture that is never whole: `part(left, top, right, bottom)` gives a piece.

        The rows are resized first, a band at a time, and then the columns. Where Pillow would take the
        other order, the pixels differ by rounding.
        """
        x0, y0, x1, y1 = np.array(self._box(*size), np.float32).tolist()  # as Pillow rounds it
        height, width = self.shape
        reach = 2 * max(1, (x1 - x0) / width, (y1 - y0) / height) + 2  # of the bicubic filter
        left, top = (max(0, math.floor(edge - reach)) for edge in (x0, y0))
        right, bottom = (min(end, math.ceil(edge + reach)) for edge, end in zip((x1, y1), size, strict=True))
        narrow, rows = Image.new("RGB", (width, bottom - top)), max(1, BAND_PIXELS // (right - left))
        for first in range(top, bottom, rows):
            band = part(left, first, right, min(first + rows, bottom))
            box = (x0 - left, 0, x1 - left, band.height)
            narrow.paste(band.resize((width, band.height), Image.Resampling.BICUBIC, box), (0, first - top))
        box = (0, y0 - top, width, y1 - top)
        return np.asarray(narrow.resize((width, height), Image.Resampling.BICUBIC, box))

    def _box(self, width: int, height: int) -> tuple[float, float, float, float]:
        side = min(width, height) * self.crop
        return (width - side) / 2, (height - side) / 2, (width + side) / 2, (height + side) / 2


@dataclass(frozen=True)
class WholeFraming(Framing):
    """Resize the whole picture to `rows` × `columns`, of which `size` is the smaller. Nothing is cut off."""

    rows: int = 0
    columns: int = 0

    @property
    def shape(self) -> tuple[int, int]:
        return self.rows, self.columns

    def _box(self, width: int, height: int) -> tuple[float, float, float, float]:
        return 0, 0, width, height


def tiled_framing(tile: int, grid: Sequence[int], crop: float | None) -> Framing:
    """For rows and columns of square tiles: over the whole picture, or with a `crop` over its middle."""
    size = tile * min(grid)
    return WholeFraming(size, 1.0, tile * grid[0], tile * grid[1]) if crop is None else Framing(size, crop)
