import io

import numpy as np
import pytest
from PIL import Image, ImageOps

from pipelines.near_copies import near_copy_pairs
from tests.synthetic import encoded


def scene(seed):
    """Detail at several scales, as a photo has."""
    random = np.random.default_rng(seed)
    layers = [Image.fromarray(random.integers(256, size=(n, n, 3), dtype=np.uint8)) for n in (4, 12, 32)]
    mixed = np.mean([layer.resize((200, 200), Image.Resampling.BICUBIC) for layer in layers], axis=0)
    return Image.fromarray(np.uint8(mixed))


def frame(picture, across=0.0, down=0.0, zoom=1.0, mirrored=False):
    left, top = (100 + 160 * (shift - zoom / 2) for shift in (across, down))
    seen = picture.resize(
        (84, 84), Image.Resampling.BICUBIC, (left, top, left + 160 * zoom, top + 160 * zoom)
    )
    jpeg = encoded(ImageOps.mirror(seen) if mirrored else seen, "JPEG", quality=85)
    return np.asarray(Image.open(io.BytesIO(jpeg)))


@pytest.mark.parametrize(
    "move",
    [
        {},
        {"across": 0.02},
        {"across": -0.05, "down": 0.06},
        {"zoom": 0.9},
        {"zoom": 1.05, "down": 0.03},
        {"mirrored": True},
        {"mirrored": True, "zoom": 0.95, "across": 0.04},
    ],
    ids=str,
)
def test_a_moved_camera_gives_a_near_copy_and_another_scene_does_not(move):
    scenes = [scene(seed) for seed in range(6)]
    pairs = near_copy_pairs([*map(frame, scenes), *(frame(picture, **move) for picture in scenes[:3])])
    assert pairs.tolist() == [[0, 6], [1, 7], [2, 8]]


def test_blank_pictures_and_a_lone_one_match_nothing():
    assert near_copy_pairs(np.full((3, 20, 20, 3), 200, np.uint8)).shape == (0, 2)
    assert near_copy_pairs([frame(scene(0))]).shape == (0, 2)
