"""Pictures as a browser gets them: upright, in the classifier's tones, of a bounded size, and as JPEG."""

import functools
import io
from pathlib import Path

import numpy as np
from PIL import Image

from pipelines.framing import Shrinking, Tones
from pipelines.pictures import read_picture

SIDES = {"small": 280, "large": 1_120}
"""A preview has at most as many pixels as a square of this side."""
LEAST_HEAT_SIDE = 448
# From no evidence to the most: how much of the picture shows, and the light that is laid over it.
HEAT_LEVELS = (0.0, 0.45, 0.75, 1.0)
HEAT_SHOWN = (0.3, 0.6, 0.65, 0.55)
HEAT_LIGHT = ((5, 45, 110, 130), (8, 10, 45, 105), (30, 45, 0, 0))


def preview(path: Path, side: int, tones: Tones) -> bytes:
    return _as_jpeg(read_picture(path, Shrinking(side, tones=tones)))


@functools.lru_cache(2_000)
def small_preview(path: Path, picture_id: str, tones: Tones) -> bytes:
    """The id changes with the file."""
    return preview(path, SIDES["small"], tones)


def heat_map(pixels: np.ndarray, evidence: np.ndarray) -> bytes:
    """The picture, lit where the evidence is high, and dimmed elsewhere."""
    from scipy.ndimage import gaussian_filter

    zoom = max(1, LEAST_HEAT_SIDE / max(pixels.shape))
    size = (round(zoom * pixels.shape[1]), round(zoom * pixels.shape[0]))
    smooth = gaussian_filter(evidence.astype(np.float32), len(evidence) / 20)
    low, high = np.percentile(smooth, [30, 100])
    scaled = Image.fromarray(((smooth - low) / max(high - low, 1e-9)).astype(np.float32))
    heat = np.asarray(scaled.resize(size, Image.Resampling.BICUBIC))
    light = np.stack([np.interp(heat, HEAT_LEVELS, channel) for channel in HEAT_LIGHT], axis=2)
    picture = np.asarray(Image.fromarray(pixels).resize(size, Image.Resampling.BICUBIC))
    dimmed = picture * np.interp(heat, HEAT_LEVELS, HEAT_SHOWN)[..., None]
    return _as_jpeg((dimmed + light).clip(0, 255).astype(np.uint8))


def _as_jpeg(pixels: np.ndarray) -> bytes:
    file = io.BytesIO()
    Image.fromarray(pixels).save(file, "JPEG", quality=85)
    return file.getvalue()
