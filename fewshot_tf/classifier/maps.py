"""Where in a picture an answer comes from."""

from typing import NamedTuple

import numpy as np
from PIL import Image

from fewshot_tf.classifier.features.encoder import Encoder
from fewshot_tf.classifier.features.layout import FeatureLayout
from fewshot_tf.classifier.head.heads import DEFAULT_STRICTNESS, Head, MultiLabelHead
from fewshot_tf.classifier.head.inspection import OneClassHead

COVERED_GRID = 4
# Places are found this much more finely than the grid has them.
FINER = 8
# In units of a usual good picture's worst patches: where heat begins, and the least that it ends at.
COOL_DISTANCE = 0.8
HOT_DISTANCE = 1.6
COOL_PERCENTILE = 30


class PlaceMap(NamedTuple):
    """Of a framed picture."""

    heat: np.ndarray
    """`[rows, columns]`, from 0 to 1."""
    x: float
    """The strongest place, as a share of the width."""
    y: float


def place_map(
    encoder: Encoder, head: Head, pixels: np.ndarray, features: np.ndarray, class_number: int
) -> PlaceMap:
    """For an inspection, where the picture differs from good ones. Otherwise, what speaks for the class.

    An inspection's heat has one scale for all pictures, so a good one stays cool.
    """
    from scipy.ndimage import gaussian_filter  # it is slow to import, and only maps need it

    is_inspection = False
    if isinstance(head, OneClassHead) and head.has_patches:
        is_inspection = True
        grid = _as_grid(head.place_distances(features), encoder.layout)
        cool, hot = COOL_DISTANCE, max(HOT_DISTANCE, grid.max())
    elif isinstance(head, MultiLabelHead) and len(head.rare_patches):
        grid = _as_grid(head.patch_evidence(features, class_number), encoder.layout)
        cool, hot = 0.0, grid.max()
    else:
        grid = evidence(encoder, head, pixels, class_number)
        cool, hot = np.percentile(grid, [COOL_PERCENTILE, 100])
    fine_size = (FINER * grid.shape[1], FINER * grid.shape[0])
    fine = np.asarray(
        Image.fromarray(np.asarray(grid, np.float32)).resize(fine_size, Image.Resampling.BICUBIC)
    )
    # A defect also disturbs the patches beside it, so its place is the middle of a strange region.
    peaks = gaussian_filter(fine, FINER / 2) if is_inspection else fine
    row, column = np.unravel_index(peaks.argmax(), fine.shape)
    return PlaceMap(
        heat=np.clip((fine - cool) / max(hot - cool, 1e-9), 0, 1).astype(np.float32),
        x=float((column + 0.5) / fine.shape[1]),
        y=float((row + 0.5) / fine.shape[0]),
    )


def evidence(encoder: Encoder, head: Head, pixels: np.ndarray, class_number: int) -> np.ndarray:
    """For each place of a framed picture, `[rows, columns]`, how far it favours a class over the others.

    For a lone class, it is how far the place speaks against that class.

    The head scores each place's own features (class activation maps, Zhou et al., 2016). If the backbone
    keeps no places, it is what the class loses when the place is covered (Zeiler and Fergus, 2014).
    """
    if isinstance(head, OneClassHead) and head.has_patches:
        return _as_grid(head.place_distances(encoder.embed(pixels[None])[0]), encoder.layout)
    if isinstance(head, MultiLabelHead) and len(head.rare_patches):
        return _as_grid(head.patch_evidence(encoder.embed(pixels[None])[0], class_number), encoder.layout)

    def leads(features: np.ndarray) -> np.ndarray:
        decision = head.decide(features, DEFAULT_STRICTNESS)
        if isinstance(head, MultiLabelHead):
            return np.log(decision.probabilities[:, class_number].clip(1e-30))
        if head.class_count == 1:
            return -np.log(decision.familiarities.clip(1e-30))
        logits = np.log(decision.probabilities.clip(1e-30))
        return logits[:, class_number] - logits.mean(axis=1)

    local = encoder.local_features(pixels)
    if local is not None:
        return leads(local.reshape(-1, local.shape[2])).reshape(local.shape[:2])
    tops, lefts = (np.linspace(0, side, COVERED_GRID + 1).astype(int) for side in pixels.shape[:2])
    copies = [pixels]
    for row, column in np.ndindex(COVERED_GRID, COVERED_GRID):
        covered = pixels.copy()
        covered[tops[row] : tops[row + 1], lefts[column] : lefts[column + 1]] = pixels.mean(axis=(0, 1))
        copies.append(covered)
    found = leads(encoder.embed(np.stack(copies)))
    return (found[0] - found[1:]).reshape(COVERED_GRID, COVERED_GRID)


def _as_grid(by_patch: np.ndarray, layout: FeatureLayout) -> np.ndarray:
    """Values that are listed tile by tile, laid out as in the picture."""
    rows, columns = layout.grid
    side = layout.patches_across
    return by_patch.reshape(rows, columns, side, side).swapaxes(1, 2).reshape(rows * side, columns * side)
