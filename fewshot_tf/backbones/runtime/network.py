"""A converted network: its file, and running it. This module imports no TensorFlow."""

import json
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import numpy as np
import safetensors.numpy

from pipelines.workers import usable_cores

INPUT, ROWS = "pictures", "rows"
DESCRIPTION, ROWS_GRAPH, PLACES_GRAPH = "description", "graph/rows", "graph/places"


class RuntimeNetwork:
    """ONNX graphs and the weights that they share.

    Each picture runs by itself, because int8's scales are measured over all that runs together. So a
    picture's result does not depend on its batch.

    Args:
        arrays: the weights, and as bytes the two graphs and the description.
    """

    def __init__(self, arrays: dict[str, np.ndarray]) -> None:
        self.arrays = arrays
        self.description: dict[str, Any] = json.loads(arrays[DESCRIPTION].tobytes())
        self._sessions: dict[tuple[str, int], Any] = {}

    @classmethod
    def from_bytes(cls, content: bytes) -> "RuntimeNetwork":
        return cls(safetensors.numpy.load(content))

    def to_bytes(self) -> bytes:
        return safetensors.numpy.save(self.arrays)

    def rows(self, pictures: np.ndarray) -> np.ndarray:
        """Framed pictures, uint8 `[count, rows, columns, 3]`, to `[count, dim]`."""
        cores = usable_cores()
        # A picture for each core wastes least. With too few pictures for that, the cores share each.
        side_by_side = len(pictures) >= cores
        session = self.session(ROWS_GRAPH, threads=1 if side_by_side else cores)

        def row_of(picture: np.ndarray) -> np.ndarray:
            return session.run(None, {INPUT: picture[None]})[0]

        with ThreadPoolExecutor(cores if side_by_side else 1) as pool:
            return np.concatenate(list(pool.map(row_of, pictures)))

    def places(self, picture: np.ndarray) -> dict[str, np.ndarray]:
        """For one framed picture, its `rows`, and what each patch adds to the blocks that keep places."""
        session = self.session(PLACES_GRAPH, threads=usable_cores())
        names = [output.name for output in session.get_outputs()]
        return dict(zip(names, session.run(names, {INPUT: picture[None]}), strict=True))

    def session(self, graph: str, threads: int) -> Any:
        """The runtime's session for one of the graphs. It is opened once."""
        import onnxruntime  # not at the top, so that `--help` need not wait for it

        if (graph, threads) not in self._sessions:
            options = onnxruntime.SessionOptions()
            options.intra_op_num_threads = threads
            options.add_session_config_entry("session.intra_op.allow_spinning", "0")
            names = self.description["weights"]
            weights = [onnxruntime.OrtValue.ortvalue_from_numpy(self.arrays[name]) for name in names]
            options.add_external_initializers(names, weights)
            self._sessions[graph, threads] = onnxruntime.InferenceSession(
                self.arrays[graph].tobytes(), options, providers=["CPUExecutionProvider"]
            )
        return self._sessions[graph, threads]
