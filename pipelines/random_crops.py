"""The random resized crop with which FEAT, and so MELR, trains: a box anywhere in the whole picture."""

from typing import Any, NamedTuple

import numpy as np
from PIL import Image

from pipelines import randomness
from pipelines.records import Records

SMALLEST_AREA, WIDEST_ASPECT, TRIES = 0.08, 4 / 3, 10


class RandomCrops(NamedTuple):
    """A table whose pictures are crops of another's. Each is a pure function of the key and its number.

    It crops from the uncropped pictures where records hold them, and else from the framed ones.
    """

    table: Any
    key: np.ndarray
    size: int = 0
    """The crops' side; by default that of the table's pictures."""

    def read(self, numbers: np.ndarray) -> np.ndarray:
        flat_numbers = numbers.ravel()
        if isinstance(self.table, Records) and self.table.holds_uncropped(flat_numbers):
            pictures = self.table.read_uncropped(flat_numbers)
            size = self.size or self.table.framing.size
        else:
            pictures = list(self.table.read(flat_numbers).clip(0, 255).astype(np.uint8))
            size = self.size or len(pictures[0])
        heights, widths = np.array([picture.shape[:2] for picture in pictures]).T
        boxes = random_boxes(randomness.fold(self.key, flat_numbers), heights, widths)
        crops = np.empty((len(pictures), size, size, 3), np.uint8)
        for slot, (left, top, right, bottom) in enumerate(boxes.tolist()):
            part = Image.fromarray(pictures[slot][top:bottom, left:right])
            # Pillow smooths as it shrinks, as it does for the test pictures; TensorFlow's crop would not.
            crops[slot] = np.asarray(part.resize((size, size), Image.Resampling.BILINEAR))
        return crops.reshape(*numbers.shape, size, size, 3)


def random_boxes(keys: np.ndarray, heights: np.ndarray, widths: np.ndarray) -> np.ndarray:
    """`[pictures, 4]` as left, top, right and bottom, distributed as torchvision's `RandomResizedCrop`.

    The first of ten random shapes that fits is put at a random place. If none fits, the box is the largest
    central one of an allowed aspect.
    """
    area_chances = randomness.uniform(randomness.fold(keys, "area"), TRIES)
    aspect_chances = randomness.uniform(randomness.fold(keys, "aspect"), TRIES)
    areas = (heights * widths)[:, None] * (SMALLEST_AREA + (1 - SMALLEST_AREA) * area_chances)
    aspects = WIDEST_ASPECT ** (2 * aspect_chances - 1)
    tried = np.sqrt(np.stack([areas * aspects, areas / aspects], axis=-1)).round().clip(1)
    whole = np.stack([widths, heights], axis=-1)
    fits = (tried <= whole[:, None]).all(axis=-1)

    sides = tried[np.arange(len(keys)), fits.argmax(axis=1)]
    corners = np.floor(randomness.uniform(randomness.fold(keys, "place"), 2) * (whole - sides + 1))

    central_sides = np.minimum(whole, (whole[:, ::-1] * WIDEST_ASPECT).round())
    none_fits = ~fits.any(axis=1, keepdims=True)
    sides = np.where(none_fits, central_sides, sides)
    corners = np.where(none_fits, (whole - sides) // 2, corners)
    return np.concatenate([corners, corners + sides], axis=1).astype(int)
