"""One SavedModel in a session of its own, as TF Serving holds it. Dropping it frees its weights."""

import ctypes
import gc
import re
import sys
import weakref
from pathlib import Path
from typing import Any

import numpy as np
import tensorflow as tf
from google.protobuf import json_format

from fewshot_tf.exporting.warmup import grey_jpeg
from fewshot_tf.server.rest_json import DEFAULT_SIGNATURE, Tensors
from pipelines.errors import UserError

ASSERTION = re.compile(r"assertion failed: \[(.*)]")
BEFORE_NODE = re.compile(r"(.*)\n\s*\[\[")


class LoadedVersion:
    def __init__(self, number: int, folder: Path) -> None:
        self.number, self._session = number, tf.compat.v1.Session(graph=tf.Graph())
        weakref.finalize(self, _close, self._session).atexit = False
        try:
            with self._session.graph.as_default():
                graph = tf.compat.v1.saved_model.load(self._session, ["serve"], str(folder))
            # Copies, which do not keep the whole graph's message alive.
            self._signatures = {
                name: type(one).FromString(one.SerializeToString())
                for name, one in graph.signature_def.items()
            }
            self.run(self.picture_signature, {"pictures": np.array([grey_jpeg()], object)})
        except Exception as error:  # damage shows as any of a dozen kinds
            raise UserError(
                f"{folder} is damaged, incomplete or no export of fewshot-tf ({_reason(error)}). "
                "Copy the whole folder again, or run `export` again."
            ) from error

    @property
    def picture_signature(self) -> str:
        """What pictures alone are sent to: a classifier's default, or a run's `embed`."""
        return DEFAULT_SIGNATURE if "pictures" in self.input_ranks(DEFAULT_SIGNATURE) else "embed"

    def input_ranks(self, signature: str) -> dict[str, int]:
        if signature not in self._signatures or not self._signatures[signature].inputs:
            raise UserError(f'Serving signature name: "{signature}" not found in signature def')
        return {name: len(info.tensor_shape.dim) for name, info in self._signatures[signature].inputs.items()}

    def signatures_json(self) -> dict[str, Any]:
        options = {"preserving_proto_field_name": True, "always_print_fields_with_no_presence": True}
        return {name: json_format.MessageToDict(one, **options) for name, one in self._signatures.items()}

    def run(self, signature: str, inputs: Tensors) -> Tensors:
        """What the graph refuses raises `UserError`."""
        definition = self._signatures[signature]
        feeds = {definition.inputs[name].name: values for name, values in inputs.items()}
        try:
            return self._session.run({name: info.name for name, info in definition.outputs.items()}, feeds)
        except (tf.errors.InvalidArgumentError, tf.errors.OutOfRangeError) as error:
            raise UserError(_reason(error)) from None


def return_free_memory() -> None:
    """Graphs are cycles; and glibc keeps what a thread has freed, so each version would add its size."""
    gc.collect()
    if sys.platform == "linux":
        getattr(ctypes.CDLL(None), "malloc_trim", int)(0)


def _close(session: tf.compat.v1.Session) -> None:
    session.close()
    return_free_memory()


def _reason(error: Exception) -> str:
    """TensorFlow's one telling line, without the stack that it is wrapped in."""
    text = getattr(error, "message", None) or str(error) or repr(error)
    if found := ASSERTION.search(text):
        return re.sub(r"\\(.)", r"\1", found[1].replace("] [", " "))
    return (found[1] if (found := BEFORE_NODE.search(text)) else text.splitlines()[0]).strip()
