"""One SavedModel in a session of its own, as TF Serving holds it. Dropping it frees its weights.

Pictures are read by `predict`'s reader, and the graph gets them small, as PNGs. Its own decoders apply no
colour profile, know fewer formats, and keep the memory that their largest picture took.
"""

import io
import re
import weakref
from collections import Counter
from pathlib import Path

import numpy as np
import tensorflow as tf
from google.protobuf import json_format
from PIL import Image

from fewshot_tf.exporting.memory import return_free_memory
from fewshot_tf.exporting.stored_framing import read_framing
from fewshot_tf.exporting.warmup import grey_jpeg
from fewshot_tf.server.loaded_version import (
    PICTURE_INPUTS,
    LoadedVersion,
    Tensors,
    place_name,
    read_sent_picture,
)
from pipelines.errors import UserError
from pipelines.framing import Shrinking, Tones

ASSERTION = re.compile(r"assertion failed: \[(.*)]")
BEFORE_NODE = re.compile(r"(.*)\n\s*\[\[")
JPEG_MARK = b"\xff\xd8\xff"
# For an export that does not state its framing: small enough for the graph, which then frames it.
UNFRAMED = Shrinking(2048, tones=Tones(plain=True))


class LoadedExport(LoadedVersion):
    def __init__(self, number: int, folder: Path) -> None:
        self.number = number
        self._framing = read_framing(folder) or UNFRAMED
        self.tones = self._framing.tones
        self._session = tf.compat.v1.Session(graph=tf.Graph())
        weakref.finalize(self, _close, self._session).atexit = False
        try:
            with self._session.graph.as_default():
                graph = tf.compat.v1.saved_model.load(self._session, ["serve"], str(folder))
            self.signatures = {
                name: json_format.MessageToDict(
                    signature, preserving_proto_field_name=True, always_print_fields_with_no_presence=True
                )
                for name, signature in graph.signature_def.items()
            }
            self.run(self.picture_signature, {"pictures": np.array([grey_jpeg()], object)})
        except Exception as error:  # damage shows as any of a dozen kinds
            raise UserError(
                f"{folder} is damaged, incomplete or no export of fewshot-tf ({_reason(error)}). "
                "Copy the whole folder again, or run `export` again."
            ) from error

    def run(self, signature: str, inputs: Tensors) -> Tensors:
        definition = self.signatures[signature]
        feeds = {}
        for name, items in inputs.items():
            tensor = definition["inputs"][name]["name"]
            feeds[tensor] = self._graph_pictures(name, items) if name in PICTURE_INPUTS else items
        fetches = {name: tensor["name"] for name, tensor in definition["outputs"].items()}
        try:
            return self._session.run(fetches, feeds)
        except (tf.errors.InvalidArgumentError, tf.errors.OutOfRangeError) as error:
            raise UserError(_reason(error)) from None

    def _graph_pictures(self, input_name: str, files: np.ndarray) -> np.ndarray:
        """What the graph gets in place of one input's files."""
        pictures = files.copy()
        small_files: dict[bytes, bytes] = {}
        repeats = Counter[tuple[tuple[int, ...], bytes]]()
        for place, file in np.ndenumerate(files):
            if not file and input_name != "pictures":
                continue  # an episode's padding
            if file not in small_files:
                small_files[file] = self._small_file(file, place_name(input_name, place))
            # The graph takes a task's repeated picture for TF Serving's padding, and leaves it out. Bytes
            # after the end of a file make each repeat another string, and the same picture.
            task, small_file = place[:-1], small_files[file]
            pictures[place] = small_file + b"\0" * repeats[task, small_file]
            repeats[task, small_file] += 1
        return pictures

    def _small_file(self, file: bytes, name: str) -> bytes:
        if self._framing is UNFRAMED and file.startswith(JPEG_MARK):
            return file  # the graph decodes a large one at reduced size
        picture = Image.fromarray(read_sent_picture(file, self._framing, name))
        png = io.BytesIO()
        picture.save(png, "PNG", compress_level=1)
        return png.getvalue()


def _close(session: tf.compat.v1.Session) -> None:
    session.close()
    return_free_memory()


def _reason(error: Exception) -> str:
    """TensorFlow's one telling line, without the stack that it is wrapped in."""
    text = getattr(error, "message", None) or str(error) or repr(error)
    assertion = ASSERTION.search(text)
    if assertion:
        return re.sub(r"\\(.)", r"\1", assertion[1].replace("] [", " "))
    line = BEFORE_NODE.search(text)
    return (line[1] if line else text.splitlines()[0]).strip()
