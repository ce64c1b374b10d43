"""How a picture of any shape becomes a model's square input."""

from dataclasses import dataclass

import numpy as np
from PIL import Image


@dataclass(frozen=True)
class Framing:
    """Keep the central square whose side is `crop` of the short side, resized to `size`.

    A picture that is already `size` × `size` is taken as framed, and left alone.
    """

    size: int
    crop: float = 1.0

    def apply(self, picture: Image.Image) -> np.ndarray:
        """An RGB picture as uint8 `[size, size, 3]`."""
        width, height = picture.size
        if (width, height) != (self.size, self.size):
            side = min(width, height) * self.crop
            box = ((width - side) / 2, (height - side) / 2, (width + side) / 2, (height + side) / 2)
            picture = picture.resize((self.size, self.size), Image.Resampling.BICUBIC, box)
        return np.asarray(picture)
