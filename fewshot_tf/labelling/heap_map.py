"""The heap in two dimensions, with like pictures near each other. Labels play no part, so it holds still."""

import threading
from collections.abc import Sequence

import numpy as np
from threadpoolctl import threadpool_limits

from fewshot_tf.labelling.heap import HeapPicture, shuffled

LANDMARKS = 800
DIMENSIONS = 48
NEIGHBOURS = 4
REDRAW_GROWTH = 1.3
ROWS_AT_ONCE = 2_000
SHARPNESS = 30.0  # of the neighbours' weights, by their cosines


class HeapMap:
    """t-SNE places a sample, and every other picture goes among its nearest neighbours in that."""

    def __init__(self) -> None:
        self._drawing = threading.Lock()
        self._drawn_for = 0
        self._places: dict[HeapPicture, list[float]] = {}

    def places(self, pictures: Sequence[HeapPicture]) -> list[list[float]]:
        """From 0 to 1 on both axes, for embedded pictures."""
        with self._drawing:
            if len(pictures) > REDRAW_GROWTH * self._drawn_for:
                self._draw(sorted(pictures, key=shuffled)[:LANDMARKS])
                self._drawn_for = len(pictures)
            new = [picture for picture in pictures if picture not in self._places]
            for start in range(0, len(new), ROWS_AT_ONCE):
                self._place(new[start : start + ROWS_AT_ONCE])
            return [self._places[picture] for picture in pictures]

    def _draw(self, landmarks: Sequence[HeapPicture]) -> None:
        from sklearn.manifold import TSNE
        from sklearn.utils.extmath import randomized_svd

        rows = np.array([picture.direction for picture in landmarks])
        self._centre = rows.mean(axis=0)
        self._axes = randomized_svd(rows - self._centre, DIMENSIONS, random_state=0)[2].T
        self._landmarks = self._reduced(landmarks)
        if len(rows) > NEIGHBOURS and np.ptp(rows, axis=0).any():
            layout = TSNE(perplexity=min(30, len(rows) / 4), max_iter=400, random_state=0, n_jobs=1)
            with threadpool_limits(1, "openmp"):  # beside embedding, threads would only wait for each other
                points = layout.fit_transform(self._landmarks)
        else:
            turns = np.linspace(0, 2 * np.pi, len(rows), endpoint=False)
            points = np.c_[np.cos(turns), np.sin(turns)]
        self._points = (points - points.min(axis=0) + 1e-6) / (np.ptp(points, axis=0) + 2e-6)
        self._places = dict(zip(landmarks, self._points.astype(float).round(4).tolist(), strict=True))

    def _place(self, pictures: Sequence[HeapPicture]) -> None:
        cosines = self._reduced(pictures) @ self._landmarks.T
        nearest = np.argsort(-cosines, axis=1)[:, :NEIGHBOURS]
        weights = np.exp(SHARPNESS * np.take_along_axis(cosines, nearest, axis=1))[..., None]
        points = (weights * self._points[nearest]).sum(axis=1) / weights.sum(axis=1)
        self._places.update(zip(pictures, points.astype(float).round(4).tolist(), strict=True))

    def _reduced(self, pictures: Sequence[HeapPicture]) -> np.ndarray:
        rows = (np.array([picture.direction for picture in pictures]) - self._centre) @ self._axes
        return rows / np.linalg.norm(rows, axis=1, keepdims=True).clip(1e-9)
