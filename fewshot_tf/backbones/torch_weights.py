"""A safetensors file with PyTorch's names, checked tensor by tensor as a backbone reads it."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING

import ml_dtypes  # noqa: F401 (teaches NumPy bfloat16, in which weights are often saved)
import numpy as np
from safetensors import SafetensorError, safe_open

from pipelines.errors import UserError, some_of

if TYPE_CHECKING:
    from fewshot_tf.layers.conv_norm import ConvNorm

# Counters and tokens that only training reads.
IDLE_ENDINGS = (
    ".num_batches_tracked",
    ".mask_token",
    ".position_ids",
    ".pooler.dense.weight",
    ".pooler.dense.bias",
)


class TorchWeights:
    """Hands out tensors, and notes every missing or misshapen one so that one message names them all."""

    def __init__(self, file: safe_open) -> None:
        self._file, self._names = file, set(file.keys())
        self._taken: set[str] = set()
        self.faults: list[str] = []

    def __contains__(self, name: str) -> bool:
        return name in self._names

    def prefix_of(self, name: str, prefix: str) -> str:
        """The prefix, if the tensor has it; a model with a head on top nests its backbone."""
        return prefix if prefix + name in self else ""

    def rows(self, name: str, numbers: list[int], width: int) -> np.ndarray:
        """Some rows of a table that is too large to read whole."""
        self._taken.add(name)
        shape = self._file.get_slice(name).get_shape() if name in self else []
        if shape[1:] != [width] or max(numbers) >= shape[0]:
            self.faults.append(f"{name} is missing or too small")
            return np.zeros((len(numbers), width), np.float32)
        return np.concatenate([self._file.get_slice(name)[n : n + 1] for n in numbers]).astype(np.float32)

    def take(self, name: str, shape: tuple[int, ...]) -> np.ndarray:
        tensor = self._file.get_tensor(name) if name in self else None
        self._taken.add(name)
        if tensor is None:
            self.faults.append(f"{name} is missing")
        elif tensor.shape != tuple(shape):
            self.faults.append(f"{name} has shape {tensor.shape}, not {tuple(shape)}")
        elif not np.isfinite(tensor).all():
            self.faults.append(f"{name} holds NaN or infinity")
        else:
            return tensor.astype(np.float32, copy=False)
        return np.zeros(shape, np.float32)

    def fill(self, layer: "ConvNorm", convolution: str, norm: str) -> None:
        """From a `Conv2d` and a `BatchNorm2d`. A convolution's bias moves into the moving mean."""
        rows, columns, inputs, filters = layer.kernel.shape
        kernel = self.take(f"{convolution}.weight", (filters, inputs, rows, columns))
        bias = self.take(f"{convolution}.bias", (filters,)) if f"{convolution}.bias" in self else 0
        layer.kernel.assign(kernel.transpose(2, 3, 1, 0))
        layer.gamma.assign(self.take(f"{norm}.weight", (filters,)))
        layer.beta.assign(self.take(f"{norm}.bias", (filters,)))
        layer.moving_mean.assign(self.take(f"{norm}.running_mean", (filters,)) - bias)
        layer.moving_variance.assign(self.take(f"{norm}.running_var", (filters,)))

    def unused(self) -> list[str]:
        """Tensors left over within the modules that were read. A classifier on top of them is not."""
        modules = {name.partition(".")[0] for name in self._taken}
        return [
            name
            for name in sorted(self._names - self._taken)
            if name.partition(".")[0] in modules and not name.endswith(IDLE_ENDINGS)
        ]


@contextmanager
def torch_weights(path: Path, backbone: str) -> Iterator[TorchWeights]:
    """Open the file for a backbone to read; afterwards, refuse it if anything did not fit."""
    try:
        weights = TorchWeights(safe_open(path, "numpy"))
    except (OSError, SafetensorError) as error:
        raise UserError(
            f"{path} cannot be read as safetensors ({error}). Save PyTorch weights with "
            "safetensors.torch.save_file; pickled files are never loaded."
        ) from error
    yield weights
    weights.faults += [f"{name} has no place in it" for name in weights.unused()]
    if weights.faults:
        raise UserError(
            f"{path} does not fit {backbone} in {len(weights.faults)} tensors: {some_of(weights.faults, 4)}. "
            "Name the `backbone` that it was saved from, or another file."
        )
