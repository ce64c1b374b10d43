import zlib

import numpy as np
import pytest
from PIL import Image


@pytest.fixture
def put_pictures():
    """Write small pictures under a folder. Their pixels follow from their names."""

    def put(root, names, side=8):
        for name in names:
            pixels = np.random.default_rng(zlib.crc32(name.encode())).integers(256, size=(side, side, 3))
            (root / name).parent.mkdir(parents=True, exist_ok=True)
            Image.fromarray(pixels.astype(np.uint8)).save(root / name)
        return root

    return put


@pytest.fixture
def photos(tmp_path, put_pictures):
    """15 class folders of 3 pictures."""
    return put_pictures(tmp_path / "photos", [f"c{c:02d}/{n}.png" for c in range(15) for n in range(3)])
