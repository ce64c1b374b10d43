"""Writing a SavedModel that TensorFlow's C++ loader runs without this package."""

import errno
import os
from collections.abc import Callable
from pathlib import Path

import keras
import tensorflow as tf

from fewshot_tf.exporting.embedding import PICTURES, file_embedder, places_in
from fewshot_tf.exporting.episode_signature import EPISODE_INPUTS, classify_episodes
from fewshot_tf.exporting.stored_framing import write_framing
from fewshot_tf.exporting.tracing import traced
from fewshot_tf.exporting.warmup import write_warmup
from fewshot_tf.methods.model import FewShotModel

Outputs = dict[str, tf.Tensor]


def write_saved_model(
    model: FewShotModel,
    folder: Path,
    classify: Callable[[tf.Tensor], Outputs] | None = None,
) -> None:
    """Write the `episode` and `embed` signatures, in float32, with warm-up requests.

    Args:
        classify: features to outputs, which becomes `serving_default`. Without it, that is `episode`.
    """
    embed_files = file_embedder(model)
    encode_files = embed_files if model.reads == "vectors" else file_embedder(model, for_head=True)

    def episode(support: tf.Tensor, support_labels: tf.Tensor, queries: tf.Tensor) -> Outputs:
        return classify_episodes(model, support, support_labels, queries, encode_files)

    def embed(pictures: tf.Tensor) -> Outputs:
        return {"embeddings": embed_files(pictures, places_in("pictures", pictures))}

    endpoints: dict[str, Callable[..., Outputs]] = {"episode": episode, "embed": embed}
    if classify:
        endpoints["serving_default"] = lambda pictures: classify(embed(pictures)["embeddings"])
    archive = keras.export.ExportArchive()
    archive.track(model)
    for name, endpoint in endpoints.items():
        inputs = EPISODE_INPUTS if name == "episode" else [PICTURES]
        archive.add_endpoint(name, _calling(traced(endpoint, inputs), inputs))
    try:
        archive.write_out(str(folder), tf.saved_model.SaveOptions(experimental_custom_gradients=False), False)
        write_warmup(folder, model, list(endpoints))
        write_framing(folder, model.framing)
    except tf.errors.OpError as error:
        # A full disk shows as one of several errors, by the file that it cuts short.
        code = next((code for code in errno.errorcode if f"; {os.strerror(code)}" in error.message), None)
        raise OSError(code, os.strerror(code) if code else error.message.splitlines()[0]) from error


def _calling(endpoint: Callable[..., Outputs], inputs: list[tf.TensorSpec]) -> Callable[..., Outputs]:
    """A `tf.function`, as Keras wants, that costs nothing when saving traces it again."""
    return tf.function(lambda *tensors: endpoint(*tensors), input_signature=inputs, autograph=False)
