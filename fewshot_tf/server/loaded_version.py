"""What the server needs of one version of a model, whether it is a classifier or a SavedModel."""

import abc
from typing import Any

import numpy as np

from fewshot_tf.classifier import Classifier
from pipelines.errors import UserError
from pipelines.framing import Framing, Tones
from pipelines.pictures import UnreadablePicture, read_picture

DEFAULT_SIGNATURE = "serving_default"
PICTURE_INPUTS = ("pictures", "support", "queries")
Tensors = dict[str, np.ndarray]


class LoadedVersion(abc.ABC):
    number: int
    tones: Tones
    classifier: Classifier | None = None
    """What it was loaded from, if that is a classifier's folder."""
    signatures: dict[str, Any]
    """Each signature's inputs and outputs, as TF Serving's `/metadata` lists them."""

    @abc.abstractmethod
    def run(self, signature: str, inputs: Tensors) -> Tensors:
        """The outputs for these inputs, which are arrays of `bytes`. A bad input raises `UserError`."""

    @property
    def picture_signature(self) -> str:
        """What pictures alone are sent to: a classifier's default, or a run's `embed`."""
        return DEFAULT_SIGNATURE if "pictures" in self.input_ranks(DEFAULT_SIGNATURE) else "embed"

    def input_ranks(self, signature: str) -> dict[str, int]:
        """The signature's inputs, with the number of axes of each."""
        inputs = self.signatures.get(signature, {}).get("inputs")
        if not inputs:
            raise UserError(f'Serving signature name: "{signature}" not found in signature def')
        return {name: len(tensor["tensor_shape"]["dim"]) for name, tensor in inputs.items()}


def place_name(input_name: str, place: tuple[int, ...]) -> str:
    """An item's place as a client would write it, such as `queries[0][2]`."""
    return input_name + "".join(f"[{index}]" for index in place)


def read_sent_picture(file: bytes, framing: Framing, name: str) -> np.ndarray:
    """`read_picture`, with an error that is worded for a client, who cannot remove the file."""
    try:
        return read_picture(file, framing, name)
    except UnreadablePicture as error:
        raise UserError(f"{name} cannot be read as a picture ({error.reason}). Send another photo.") from None
