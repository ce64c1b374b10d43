"""How a backbone's patches change where a surface is blemished, from pictures that are painted for it.

A faint stain and a small hole may be equally new to a backbone. This direction tells an inspection which of
the two looks like damage. It hardly depends on the surface, so no picture of the user's is needed.
"""

import math

import numpy as np
from PIL import Image, ImageDraw
from scipy.ndimage import gaussian_filter

from fewshot_tf.classifier.data.pictures import pixel_digest
from fewshot_tf.classifier.features.encoder import Encoder

PICTURES = 8
BLEMISHES_A_PICTURE = 5
# All lengths are in pixels of a picture with this side.
SIDE = 448
GRAIN_SIZES = (0.7, 3.0, 25.0)
LEAST_AND_MOST_RADIUS = (4, 40)
SCRATCH_STEP = 6
LEAST_SHARE_OF_PATCH = 0.08


def blemish_direction(encoder: Encoder) -> list[float]:
    """The mean blemished patch less its picture's mean patch, at unit length."""
    layout = encoder.layout
    across = layout.patches_across
    random = np.random.default_rng(0)
    total = np.zeros(layout.patch_width)
    for _ in range(PICTURES):
        picture, mask = blemished_surface(random)
        row = _row_of(picture, encoder)
        patches = row[layout.block_columns :].reshape(-1, across**2, layout.patch_width)[0]
        shares = np.asarray(mask.resize((across, across), Image.Resampling.BOX))
        is_blemished = shares.ravel() > LEAST_SHARE_OF_PATCH
        total += (patches[is_blemished] - patches.mean(axis=0)).sum(axis=0)
    direction = total / max(float(np.linalg.norm(total)), 1e-6)
    return direction.round(6).tolist()


def blemished_surface(random: np.random.Generator) -> tuple[Image.Image, Image.Image]:
    """A grainy surface with spots and scratches, and a mask of them, from 0 to 1."""
    pixels = _surface(random)
    mask = np.zeros((SIDE, SIDE), np.float32)
    for _ in range(BLEMISHES_A_PICTURE):
        shape = gaussian_filter(_spot_or_scratch(random), random.uniform(0.5, 2))
        pixels += shape[..., None] * (_filling(pixels, random) - pixels)
        mask = np.maximum(mask, shape)
    return Image.fromarray(pixels.astype(np.uint8)), Image.fromarray(mask)


def _row_of(picture: Image.Image, encoder: Encoder) -> np.ndarray:
    """The features of a framed picture that shows this one in each tile."""
    rows, columns = encoder.layout.grid
    height, width = encoder.framing.shape
    tile = np.asarray(picture.resize((width // columns, height // rows), Image.Resampling.BICUBIC))
    pixels = np.tile(tile, (rows, columns, 1))
    digest = pixel_digest(pixels)
    features, missing = encoder.recall([digest])
    if missing:
        features = encoder.embed(pixels[None])
        encoder.cache.store(digest, features[0])
    return features[0]


def _surface(random: np.random.Generator) -> np.ndarray:
    brightness = np.full((SIDE, SIDE), random.uniform(70, 180))
    for size in GRAIN_SIZES:
        height_and_width = size * random.lognormal(0, 0.7, 2)
        grain = gaussian_filter(random.normal(size=(SIDE, SIDE)), height_and_width, mode="wrap")
        brightness += random.uniform(2, 14) * grain / grain.std()
    tint = random.normal(0, 12, 3)
    return np.clip(brightness[..., None] + tint, 0, 255)


def _spot_or_scratch(random: np.random.Generator) -> np.ndarray:
    shape = Image.new("F", (SIDE, SIDE))
    pen = ImageDraw.Draw(shape)
    start = random.uniform(0, SIDE, 2)
    if random.random() < 0.4:
        turns = random.normal(0, 0.3, random.integers(5, 25))
        steps = SCRATCH_STEP * _directions(random.uniform(0, math.tau) + turns.cumsum())
        points = start + steps.cumsum(axis=0)
        pen.line(points.ravel().tolist(), fill=1, width=int(random.integers(1, 5)))
    else:
        radius = np.exp(random.uniform(*np.log(LEAST_AND_MOST_RADIUS)))
        angles = np.sort(random.uniform(0, math.tau, 10))
        points = start + radius * random.uniform(0.5, 1.5, (10, 1)) * _directions(angles)
        pen.polygon(points.ravel().tolist(), fill=1)
    return np.asarray(shape)


def _directions(angles: np.ndarray) -> np.ndarray:
    return np.stack([np.cos(angles), np.sin(angles)], axis=1)


def _filling(pixels: np.ndarray, random: np.random.Generator) -> np.ndarray:
    """What a blemish shows: the surface made darker or lighter, or another part of it, turned."""
    kind = random.choice(["darker", "lighter", "turned"], p=[0.5, 0.15, 0.35])
    if kind == "darker":
        return pixels * random.uniform(0.2, 0.7)
    if kind == "lighter":
        return pixels + (255 - pixels) * random.uniform(0.2, 0.6)
    return np.roll(np.rot90(pixels), random.integers(SIDE, size=2), axis=(0, 1))
