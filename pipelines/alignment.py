"""Whether one picture is a copy of another: lit differently, turned, mirrored, shifted or cropped.

Coarse thumbnails under a grid of views find a rough alignment, and Lucas and Kanade's method refines it. Any
two pictures of one kind may share an outline, so only their fine detail is then compared.

Places are `(row, column)` as shares of a picture's side, counted from its middle. An alignment is the 3 × 3
matrix that takes places in the closer picture to the same places in the wider one.
"""

import functools
import itertools
import math
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np
from PIL import Image
from scipy import ndimage

SIDE = 64
Band = tuple[float, float]
"""Of detail: the blur that stays and the blur that is taken off, as shares of the side."""
COARSE, MIDDLE, FINE = (0.04, 0.15), (0.02, 0.08), (0.01, 0.035)
DISC_RADIUS, DISC_POINTS_ACROSS = 0.42, 10
TURNS, ZOOMS, SHIFT_STEP = 36, (1.0, 0.87, 0.76, 0.66), 0.06
LEAST_MIDDLE_CORRELATION = 0.7
LEAST_OVERLAP, LEAST_AREA = 0.6, 0.2  # of the closer picture, and of the wider one
NOISE_LEVELS = 0.25  # of 255. Fainter detail than this is rounding, and is not amplified.


class Thumbnail(NamedTuple):
    """All that is compared of a picture."""

    grey: np.ndarray
    """uint8 `[SIDE, SIDE]`"""
    aspect: float
    """The width over the height before it was squeezed into a square, rounded so that views are shared."""
    sharpness: float
    """The share of `SIDE` that the picture had pixels for."""

    @classmethod
    def of(cls, pixels: np.ndarray, width: int, height: int) -> "Thumbnail":
        """The width and height are those of the picture before it was resized to these pixels."""
        grey = Image.fromarray(pixels).convert("L").resize((SIDE, SIDE), Image.Resampling.BICUBIC)
        octaves = round(8 * math.log2(width / height)) / 8
        return cls(
            np.asarray(grey),
            2 ** min(max(octaves, -1), 1),
            min(1, min(width, height, *pixels.shape[:2]) / SIDE),
        )


class Discs(NamedTuple):
    """A picture's coarse detail within a disc, under each of several views."""

    detail: np.ndarray
    """Unit rows, `[views, points]`"""
    views: np.ndarray
    """`[views, 3, 3]`, each taking places in the disc to places in the picture"""


def layouts(thumbnails: Sequence[Thumbnail]) -> np.ndarray:
    """Unit rows that a moderate shift or turn hardly changes, under each quarter turn and mirror.

    Returns:
        `[8, pictures, 64]`
    """
    step = SIDE // 8
    blurred = [_blurred(thumbnail.grey.astype(np.float32), 0.07) for thumbnail in thumbnails]
    cells = np.stack([grey[step // 2 :: step, step // 2 :: step] for grey in blurred])
    cells -= cells.mean(axis=(1, 2), keepdims=True)
    views = [np.rot90(side, turns, (1, 2)) for side in (cells, cells[..., ::-1]) for turns in range(4)]
    return np.stack([_unit(view.reshape(len(cells), -1)) for view in views])


def turned_discs(thumbnail: Thumbnail) -> Discs:
    """Its middle at each turn, for when it is the closer picture."""
    return _discs(thumbnail, _turns)


def window_discs(thumbnail: Thumbnail) -> Discs:
    """Each part of it that a crop could keep, for when it is the wider picture."""
    return _discs(thumbnail, _windows)


def rough_alignment(wider: Discs, closer: Discs) -> tuple[float, np.ndarray]:
    """The best correlation of the closer picture's turns with the wider one's windows, and its alignment."""
    correlations = closer.detail @ wider.detail.T
    turn, window = divmod(correlations.argmax(), correlations.shape[1])
    return float(correlations[turn, window]), wider.views[window] @ np.linalg.inv(closer.views[turn])


def likeness(wider: Thumbnail, closer: Thumbnail, alignment: np.ndarray, gives_up: bool) -> float:
    """How well two pictures agree in fine detail once this alignment is refined. It is below 1.

    With `gives_up`, it is 0 for pictures that plainly are no copies, which is quicker to tell.
    """
    alignment, correlation = _refined(wider.grey, closer.grey, alignment, MIDDLE, points_across=20, steps=5)
    if gives_up and correlation < LEAST_MIDDLE_CORRELATION:
        return 0.0
    alignment, _ = _refined(wider.grey, closer.grey, alignment, FINE, points_across=36, steps=3)
    places = alignment @ _grid(SIDE, 1.0)
    overlap = _is_inside(places).reshape(SIDE, SIDE)
    if overlap.mean() < LEAST_OVERLAP or abs(np.linalg.det(alignment)) < LEAST_AREA:
        return 0.0
    moved = _read_at(wider.grey.astype(np.float32), places).reshape(SIDE, SIDE)
    first, second = (np.stack(np.gradient(_detail(grey, FINE)))[:, overlap] for grey in (closer.grey, moved))
    # Any two edges or scratches can be laid on each other. So the direction that agrees least counts.
    directions = np.linalg.eigh(first @ first.T + second @ second.T)[1].T
    correlation = np.sum(_unit(directions @ first) * _unit(directions @ second), axis=1).min()
    # A tiny picture, or a few strokes on a blank page, agree by chance more easily than a full picture does.
    strength = np.sum(first**2 + second**2, axis=0)
    filled_share = np.mean(strength > 0.05 * strength.mean())
    weight = filled_share * math.sqrt(min(wider.sharpness, closer.sharpness))
    return float(np.tanh(weight * np.arctanh(correlation.clip(0, 0.999))))


def _refined(
    wider: np.ndarray, closer: np.ndarray, alignment: np.ndarray, band: Band, points_across: int, steps: int
) -> tuple[np.ndarray, float]:
    """Inverse compositional steps (Baker and Matthews, 2004) on an affine alignment.

    Returns:
        The better alignment, and the correlation of this band of detail before the last step.
    """
    wider, closer = _detail(wider, band), _detail(closer, band)
    points = _grid(points_across, 0.9)
    target = _read_at(closer, points)
    slopes = np.stack([_read_at(slope, points) for slope in np.gradient(closer, 1 / SIDE)])
    effects = (slopes[:, None] * points).reshape(6, -1)  # of each of the alignment's numbers on each point
    for _ in range(steps):
        places = alignment @ points
        found, is_inside = _read_at(wider, places), _is_inside(places)
        seen = effects * is_inside
        change = np.linalg.solve(seen @ seen.T + np.eye(6), seen @ (found - target))
        undone = np.eye(3)
        undone[:2] -= change.reshape(2, 3)
        alignment = alignment @ undone
    found, target = _unit(np.stack([found, target]) * is_inside)
    return alignment, float(found @ target)


def _detail(grey: np.ndarray, band: Band) -> np.ndarray:
    """One band of detail, evened out in contrast, so that light and a few strong edges count for little."""
    kept, removed = band
    values = grey.astype(np.float32)
    detail = _blurred(values, kept) - _blurred(values, removed)
    power = _blurred(detail**2, 1.5 * removed)
    return detail / np.sqrt(power + NOISE_LEVELS**2 + 0.01 * power.mean())


def _blurred(values: np.ndarray, width: float) -> np.ndarray:
    return _blur(width) @ values @ _blur(width).T


@functools.cache
def _blur(width: float) -> np.ndarray:
    return ndimage.gaussian_filter1d(np.eye(SIDE, dtype=np.float32), width * SIDE, axis=0)


def _read_at(values: np.ndarray, places: np.ndarray) -> np.ndarray:
    return ndimage.map_coordinates(values, (places[:2] + 0.5) * SIDE - 0.5, order=1, mode="nearest")


def _is_inside(places: np.ndarray) -> np.ndarray:
    return (np.abs(places[:2]) < 0.5).all(axis=0)


@functools.cache
def _grid(points_across: int, extent: float) -> np.ndarray:
    """The middles of a square's cells, `[3, points]`. The last row is ones."""
    middles = extent * ((np.arange(points_across) + 0.5) / points_across - 0.5)
    return np.array([(row, column, 1) for row in middles for column in middles]).T


def _discs(thumbnail: Thumbnail, views: Callable[[float], np.ndarray]) -> Discs:
    detail = _detail(thumbnail.grey, COARSE).take(_disc_pixels(views, thumbnail.aspect))
    return Discs(_unit(detail), views(thumbnail.aspect))


@functools.cache
def _disc_pixels(views: Callable[[float], np.ndarray], aspect: float) -> np.ndarray:
    """The pixels that are nearest to a disc's points in each of these views, `[views, points]`."""
    points = _grid(DISC_POINTS_ACROSS, 2 * DISC_RADIUS)
    disc = points[:, np.hypot(points[0], points[1]) < DISC_RADIUS]
    pixels = (((views(aspect) @ disc)[:, :2] + 0.5) * SIDE).astype(int).clip(0, SIDE - 1)
    return pixels[:, 0] * SIDE + pixels[:, 1]


@functools.cache
def _turns(aspect: float) -> np.ndarray:
    """Each turn, plain and mirrored. Quarter turns of the square itself serve for stretched copies."""
    angles = np.linspace(0, 2 * np.pi, TURNS, endpoint=False)
    turns = np.array([[[np.cos(a), -np.sin(a), 0], [np.sin(a), np.cos(a), 0], [0, 0, 1]] for a in angles])
    turns = np.concatenate([np.diag([*_short_side(aspect), 1]) @ turns, turns[:: TURNS // 4]])
    return np.concatenate([turns, turns * [1, -1, 1]])


@functools.cache
def _windows(aspect: float) -> np.ndarray:
    """The whole picture, and a square of each zoom at each place within the picture or a step beyond."""
    windows = [np.eye(3).tolist()]
    for zoom in ZOOMS:
        height, width = (zoom * share for share in _short_side(aspect))
        for down, across in itertools.product(_shifts(height), _shifts(width)):
            windows.append([[height, 0, down], [0, width, across], [0, 0, 1]])
    return np.array(windows)


def _shifts(side: float) -> np.ndarray:
    step = SHIFT_STEP * side
    count = round((1 - side) / 2 / step) + 1
    return step * np.arange(-count, count + 1)


def _short_side(aspect: float) -> tuple[float, float]:
    """As shares of the height and of the width."""
    return min(1, aspect), min(1, 1 / aspect)


def _unit(rows: np.ndarray) -> np.ndarray:
    """Rows of unit length. A blank picture's stays near zero, so it matches nothing."""
    return rows / np.linalg.norm(rows, axis=1, keepdims=True).clip(1)
