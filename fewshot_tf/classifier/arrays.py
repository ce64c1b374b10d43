"""The one rule by which an array's values become pixels.

Floats run to 1 or to 255, uint16 to 255 or to 65,535, and other integers to 255. An array has the
smaller range if its values fit in it, and a stack of pictures is one array. What could be either is refused.
"""

from collections.abc import Iterable
from typing import Any

import numpy as np

from pipelines.errors import UserError

# Resizing with antialiasing overshoots a little, and the excess is clipped.
OVERSHOOT = 0.01
# Up to this multiple of the smaller range, an array could be overshot as well as very dark.
UNCLEAR_UP_TO = 2


class PixelRanges:
    """Converts the arrays of one call, and sees to it that those of a kind agree on their range."""

    def __init__(self) -> None:
        self._first: dict[tuple[int, ...], tuple[int, str]] = {}

    def white_of(self, name: str, pictures: Iterable[Any]) -> int:
        """The value that stands for white in these pictures, which are one array."""
        low, high, is_binary, dtype = 0.0, 0.0, True, np.dtype(np.uint8)
        has_black = False
        for values in map(np.asarray, pictures):
            dtype = values.dtype
            if dtype == np.uint8:
                return 255
            if dtype.kind not in "buif":
                raise UserError(f"{name} holds {dtype}. Give pixels as uint8 or float32.")
            low, high = np.minimum(low, values.min(initial=0)), np.maximum(high, values.max(initial=0))
            is_binary = is_binary and high <= 1 and bool(np.all((values == 0) | (values == 1)))
            has_black = has_black or (is_binary and not values.all())
        ranges = {"b": (1,), "f": (1, 255)}.get(dtype.kind, (255, 65535) if dtype == np.uint16 else (255,))
        slack = OVERSHOOT if dtype.kind == "f" else 0
        white = next((top for top in ranges if high <= top * (1 + slack)), None)
        found = f"{name} has values from {low:.4g} to {high:.5g}"
        if white is None or low < -white * slack:
            raise UserError(
                f"{found}. It needs values from 0 to 255, or floats from 0 to 1: leave out any normalising, "
                "and clip what resizing overshot."
            )
        if len(ranges) == 1 or not high:
            return white
        either = f"white could be {ranges[0]} or {ranges[1]:,}"
        if white != ranges[0] and high < UNCLEAR_UP_TO * ranges[0]:
            raise UserError(f"{found}, so {either}. Clip it to {ranges[0]}, or convert it to uint8.")
        if dtype.kind == "f" and is_binary and has_black:
            raise UserError(
                f"{name} holds only 0.0 and 1.0, so {either}. Convert a black-and-white picture to bool, "
                "and a dark one to uint8."
            )
        first_white, first_name = self._first.setdefault(ranges, (white, name))
        if white != first_white:
            raise UserError(
                f"{found}, and {first_name} seems to run to {first_white:,}, so {either}. "
                "Convert the pictures to uint8, or give them as one stack."
            )
        return white


def as_bytes(picture: Any, white: int) -> np.ndarray:
    """The picture as uint8 from 0 to 255."""
    values = np.asarray(picture)
    if values.dtype == np.uint8:
        return values
    return np.rint(values.astype(np.float64) * (255 / white)).clip(0, 255).astype(np.uint8)
