"""How a picture of any shape and depth becomes a model's input."""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Self

import numpy as np
from PIL import Image

BAND_PIXELS = 2**22
BICUBIC = Image.Resampling.BICUBIC


@dataclass(frozen=True)
class Tones:
    """How the values in a file become 8-bit sRGB. They are measured once, and stored with a model."""

    value_range: tuple[float, float] | None = None
    """The values that are black and white in a picture of over 8 bits. None is its type's full scale."""
    plain: bool = False
    """Take the file as Pillow gives it: its first page, and no colour profile. The benchmarks are read so,
    and so is everything for a model that was stored without tones."""

    def to_json(self) -> dict[str, Any]:
        return {"value_range": self.value_range and list(self.value_range), "plain": self.plain}

    @classmethod
    def from_json(cls, stored: Mapping[str, Any] | None) -> "Tones":
        if stored is None:
            return cls(plain=True)
        if stored["value_range"] is None:
            return cls(plain=bool(stored["plain"]))
        black, white = map(float, stored["value_range"])
        if not -math.inf < black < white < math.inf:
            raise ValueError(f"{black} to {white} is no range of values")
        return cls((black, white), bool(stored["plain"]))


UNMEASURED = Tones()


@dataclass(frozen=True)
class Framing:
    """Keep the central square whose side is `crop` of the short side, resized to `size`.

    A picture that is already `size` × `size` is taken as framed, and left alone.
    """

    size: int
    crop: float = 1.0
    tones: Tones = field(default=UNMEASURED, kw_only=True)

    @property
    def shape(self) -> tuple[int, int]:
        """The input's rows and columns."""
        return self.size, self.size

    @property
    def short_side(self) -> int:
        """Of the smallest picture that need not be enlarged."""
        return round(self.size / self.crop)

    def with_tones(self, tones: Tones) -> Self:
        return replace(self, tones=tones)

    def resized(self, width: int, height: int) -> tuple[int, int]:
        """The width and height that a picture has after framing."""
        rows, columns = self.shape
        return columns, rows

    def apply(self, picture: Image.Image) -> np.ndarray:
        """An RGB picture as uint8 `[rows, columns, 3]`."""
        target = self.resized(*picture.size)
        if picture.size != target:
            picture = picture.resize(target, BICUBIC, self._box(*picture.size))
        return np.asarray(picture)

    def apply_in_bands(
        self, size: tuple[int, int], part: Callable[[int, int, int, int], Image.Image]
    ) -> np.ndarray:
        """`apply`'s pixels for a picture that is never whole: `part(left, top, right, bottom)` gives a piece.

        The rows are resized first, a band at a time, and then the columns. Where Pillow would take the
        other order, the pixels differ by rounding.
        """
        x0, y0, x1, y1 = np.array(self._box(*size), np.float32).tolist()  # as Pillow rounds it
        width, height = self.resized(*size)
        reach = 2 * max(1, (x1 - x0) / width, (y1 - y0) / height) + 2  # of the bicubic filter
        left, right = max(0, math.floor(x0 - reach)), min(size[0], math.ceil(x1 + reach))
        top, bottom = max(0, math.floor(y0 - reach)), min(size[1], math.ceil(y1 + reach))
        narrow = Image.new("RGB", (width, bottom - top))
        band_rows = max(1, BAND_PIXELS // (right - left))
        for first in range(top, bottom, band_rows):
            band = part(left, first, right, min(first + band_rows, bottom))
            box = (x0 - left, 0, x1 - left, band.height)
            narrow.paste(band.resize((width, band.height), BICUBIC, box), (0, first - top))
        return np.asarray(narrow.resize((width, height), BICUBIC, (0, y0 - top, width, y1 - top)))

    def shares_read(self, width: int, height: int) -> tuple[float, float, float, float]:
        """The left, top, right and bottom of what is read of a picture, as shares of its width and height."""
        if (width, height) == self.resized(width, height):
            return 0, 0, 1, 1
        left, top, right, bottom = self._box(width, height)
        return left / width, top / height, right / width, bottom / height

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


@dataclass(frozen=True)
class Shrinking(Framing):
    """Keep the whole picture and its proportions, in no more pixels than a square of `size` has."""

    def resized(self, width: int, height: int) -> tuple[int, int]:
        scale = min(1, self.size / math.sqrt(width * height))
        return max(1, round(width * scale)), max(1, round(height * scale))

    def _box(self, width: int, height: int) -> tuple[float, float, float, float]:
        return 0, 0, width, height


def tiled_framing(tile: int, grid: Sequence[int], crop: float | None, tones: Tones = UNMEASURED) -> Framing:
    """For rows and columns of square tiles: over the whole picture, or with a `crop` over its middle."""
    size = tile * min(grid)
    if crop is None:
        return WholeFraming(size, rows=tile * grid[0], columns=tile * grid[1], tones=tones)
    return Framing(size, crop, tones=tones)
