"""What each place of a picture shows, in the terms of the whole picture's features."""

import numpy as np

from fewshot_tf.classifier.features.layout import FeatureLayout, spans

# How far a place's row is moved from its picture's: little enough that no probability saturates.
NUDGE = 0.05


def nudged_rows(row: np.ndarray, places: dict[str, np.ndarray], layout: FeatureLayout) -> np.ndarray:
    """The picture's row at each place, `[rows, columns, dim]`, moved toward that place's patches.

    Args:
        places: for the blocks that have any, what each patch adds to it, `[views, patches, size]`.
    """
    grid = layout.grid
    finest = max(round(patches.shape[1] ** 0.5) for patches in places.values())
    rows, columns = np.array(grid) * max(2, finest // min(grid))
    nudged = np.tile(row, (rows, columns, 1))
    for block, span in zip(layout.blocks, spans(layout.blocks), strict=True):
        if block.name not in places:
            continue
        tiles = places[block.name][-grid[0] * grid[1] :]  # before them may come the whole picture
        side = round(tiles.shape[1] ** 0.5)
        mosaic = tiles.reshape(*grid, side, side, -1).swapaxes(1, 2).reshape(grid[0] * side, -1, block.size)
        resized = _resized_axis(_resized_axis(mosaic, rows, axis=0), columns, axis=1)
        nudged[..., span] += NUDGE * (resized - tiles.mean(axis=(0, 1)))
    return nudged


def _resized_axis(values: np.ndarray, length: int, axis: int) -> np.ndarray:
    """By linear interpolation between the places' centres."""
    before = values.shape[axis]
    centres = (np.arange(length) + 0.5) * before / length - 0.5
    shares = np.stack([np.interp(centres, np.arange(before), unit) for unit in np.eye(before)], axis=1)
    return np.moveaxis(np.tensordot(shares.astype(np.float32), values, (1, axis)), 0, axis)
