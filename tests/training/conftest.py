import numpy as np
import pytest


@pytest.fixture(scope="session")
def last_weights():
    """The weights at a run's newest checkpoint, whether or not validation chose them."""

    def read(run, phase="meta"):
        with np.load(max((run / "checkpoints").glob(f"{phase}-*.npz"))) as arrays:
            return {name: arrays[name] for name in arrays if name.startswith("weights/")}

    return read
