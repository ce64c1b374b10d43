"""Pictures that all but repeat each other, though one may be shifted, cropped or mirrored.

Small thumbnails under a grid of views find the candidates. Each candidate is then aligned finely and
compared in more detail, since among so many views some thumbnails agree by chance.

`audit` screens whole benchmarks with this. `groups` finds more kinds of copy, at nine times the cost.
"""

import itertools
from collections.abc import Iterable

import numpy as np
from PIL import Image

GREY_SIDE, COARSE_SIDE, FINE_SIDE = 48, 10, 24
CANDIDATE_CORRELATION, COPY_CORRELATION = 0.8, 0.96
PAIRS_AT_ONCE = 1024
# A view is a square window: its side and its shift down and across, as shares of the picture, and a mirror.
WINDOW, SHIFTS = 0.8, (0.0, -0.035, 0.035, -0.07, 0.07)
VIEWS = np.array([*itertools.product((WINDOW, 0.92 * WINDOW), SHIFTS, SHIFTS, (1, -1))], np.float32)


def near_copy_pairs(pictures: Iterable[np.ndarray]) -> np.ndarray:
    """The places `[pairs, 2]` of the near copies among uint8 RGB pictures, the lower place first."""
    greys = np.stack([_grey(picture) for picture in pictures])
    plain = _unit(_detail(greys, VIEWS[:1], COARSE_SIDE))
    best, views = np.zeros((len(greys),) * 2, np.float32), np.zeros((len(greys),) * 2, np.uint8)
    for number, view in enumerate(VIEWS):
        correlations = plain @ _unit(_detail(greys, view[None], COARSE_SIDE)).T
        np.putmask(views, correlations > best, number)
        np.maximum(best, correlations, out=best)
    # Either picture may be the closer crop, so each pair is tried the way round that suits it.
    is_better = (best > best.T) | np.triu(best == best.T, 1)
    pairs = np.argwhere(is_better & (best > CANDIDATE_CORRELATION))
    fine, is_copy = _unit(_detail(greys, VIEWS[:1], FINE_SIDE)), np.zeros(len(pairs), bool)
    for start in range(0, len(pairs), PAIRS_AT_ONCE):
        first, second = pairs[start : start + PAIRS_AT_ONCE].T
        moved = _detail(greys[second], VIEWS[views[first, second]], FINE_SIDE)
        is_copy[start : start + PAIRS_AT_ONCE] = _aligned_correlation(fine[first], moved) > COPY_CORRELATION
    return np.unique(np.sort(pairs[is_copy], axis=1), axis=0)


def _grey(picture: np.ndarray) -> np.ndarray:
    grey = Image.fromarray(picture).convert("F")
    return np.asarray(grey.resize((GREY_SIDE, GREY_SIDE), Image.Resampling.BILINEAR))


def _detail(greys: np.ndarray, views: np.ndarray, side: int) -> np.ndarray:
    """Thumbnails of the views, less their coarse layout, which any two skies above grass share."""
    window, down, across, mirror = views.T[..., None]
    places = _centres(side)
    rows = _sampling(down + window * places, GREY_SIDE, WINDOW / side)
    columns = _sampling(across + mirror * window * places, GREY_SIDE, WINDOW / side)
    thumbnails, blur = rows @ greys @ columns.mT, _sampling(places, side, 4 / side)
    return thumbnails - blur @ thumbnails @ blur.T


def _aligned_correlation(targets: np.ndarray, moved: np.ndarray) -> np.ndarray:
    """After the best further shift, zoom and turn, to first order: Simard's tangent distance."""
    down, across = np.gradient(moved, axis=(1, 2))
    row, column = _centres(moved.shape[1])[:, None], _centres(moved.shape[1])
    parts = (moved, down, across, row * down + column * across, column * down - row * across)
    basis = np.stack([_unit(part) for part in parts], axis=1)
    overlaps = basis @ targets[..., None]
    weights = np.linalg.solve(basis @ basis.mT + 1e-4 * np.eye(len(parts)), overlaps)
    return np.sqrt(np.sum(weights * overlaps, axis=(1, 2)).clip(0))


def _sampling(places: np.ndarray, side: int, spacing: float) -> np.ndarray:
    """The matrix that reads a line of `side` pixels at these places, smoothed to suit their spacing."""
    weights = np.exp(-2 * ((places[..., None] - _centres(side)) / spacing) ** 2)
    return weights / weights.sum(axis=-1, keepdims=True)


def _centres(side: int) -> np.ndarray:
    return (np.arange(side, dtype=np.float32) + 0.5) / side - 0.5


def _unit(thumbnails: np.ndarray) -> np.ndarray:
    """Rows of unit length. A blank picture's stays near zero, so it matches nothing."""
    rows = thumbnails.reshape(len(thumbnails), -1)
    return rows / np.linalg.norm(rows, axis=1, keepdims=True).clip(1)
