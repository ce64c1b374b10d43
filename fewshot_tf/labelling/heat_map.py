"""Which parts of a picture speak for a class."""

from typing import TYPE_CHECKING

import numpy as np
from PIL import Image

if TYPE_CHECKING:
    from fewshot_tf.classifier.fitted import Fitted

COVERED_GRID, LEAST_SIDE = 4, 448
# From no evidence to the most: how much of the picture shows, and the light that is laid over it.
LEVELS = (0.0, 0.45, 0.75, 1.0)
SHOWN = (0.3, 0.6, 0.65, 0.55)
LIGHT = ((5, 45, 110, 130), (8, 10, 45, 105), (30, 45, 0, 0))


def evidence(fitted: "Fitted", pixels: np.ndarray, label: int) -> np.ndarray:
    """For each place of a framed picture, `[rows, columns]`: how far it favours the class over the others.

    The head scores each place's own features (class activation maps, Zhou et al., 2016). If the backbone
    keeps no places, it is what the class loses when the place is covered (Zeiler and Fergus, 2014).
    """
    if (local := fitted.encoder.local_features(pixels)) is not None:
        return _lead(fitted, local.reshape(-1, local.shape[2]), label).reshape(local.shape[:2])
    rows, columns = (np.linspace(0, side, COVERED_GRID + 1).astype(int) for side in pixels.shape[:2])
    covered = np.repeat(pixels[None], 1 + COVERED_GRID**2, axis=0)
    for copy, (row, column) in zip(covered[1:], np.ndindex(COVERED_GRID, COVERED_GRID), strict=True):
        copy[rows[row] : rows[row + 1], columns[column] : columns[column + 1]] = pixels.mean(axis=(0, 1))
    leads = _lead(fitted, fitted.encoder.embed(covered), label)
    return (leads[0] - leads[1:]).reshape(COVERED_GRID, COVERED_GRID)


def overlaid(pixels: np.ndarray, grid: np.ndarray) -> Image.Image:
    """The picture, lit where the evidence is above its median, and dimmed elsewhere."""
    from scipy.ndimage import gaussian_filter

    zoom = max(1, LEAST_SIDE / max(pixels.shape))
    size = (round(zoom * pixels.shape[1]), round(zoom * pixels.shape[0]))
    smooth = gaussian_filter(grid.astype(np.float32), len(grid) / 20)
    low, high = np.percentile(smooth, [30, 100])
    scaled = Image.fromarray(((smooth - low) / max(high - low, 1e-9)).astype(np.float32))
    heat = np.asarray(scaled.resize(size, Image.Resampling.BICUBIC))
    light = np.stack([np.interp(heat, LEVELS, channel) for channel in LIGHT], axis=2)
    picture = np.asarray(Image.fromarray(pixels).resize(size, Image.Resampling.BICUBIC))
    return Image.fromarray(
        (picture * np.interp(heat, LEVELS, SHOWN)[..., None] + light).clip(0, 255).astype(np.uint8)
    )


def _lead(fitted: "Fitted", features: np.ndarray, label: int) -> np.ndarray:
    logits = np.log(np.asarray(fitted.decide(features, 0.0).probabilities).clip(1e-30))
    return logits[:, label] - logits.mean(axis=1)
