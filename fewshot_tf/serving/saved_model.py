"""Writing a SavedModel that TensorFlow's C++ loader runs without this package."""

import errno
from collections.abc import Callable
from pathlib import Path

import keras
import tensorflow as tf

from fewshot_tf.methods.model import FewShotModel
from fewshot_tf.serving.embedding import PICTURES, encoded_embedder
from fewshot_tf.serving.episode_signature import EPISODE_INPUTS, classify_episodes
from fewshot_tf.serving.warmup import write_warmup

Outputs = dict[str, tf.Tensor]


def write_saved_model(
    model: FewShotModel, folder: Path, classify: Callable[[tf.Tensor], Outputs] | None = None
) -> None:
    """Write the `episode` and `embed` signatures, with warm-up requests.

    Args:
        classify: features to outputs, which becomes `serving_default`. Without it, that is `episode`.
    """
    embed_encoded = encoded_embedder(model)

    def episode(support: tf.Tensor, support_labels: tf.Tensor, queries: tf.Tensor) -> Outputs:
        return classify_episodes(model, support, support_labels, queries, embed_encoded)

    def embed(pictures: tf.Tensor) -> Outputs:
        return {"embeddings": embed_encoded(pictures)}

    endpoints: dict[str, Callable[..., Outputs]] = {"episode": episode, "embed": embed}
    if classify:
        endpoints["serving_default"] = lambda pictures: classify(embed_encoded(pictures))
    archive = keras.export.ExportArchive()
    archive.track(model)
    for name, endpoint in endpoints.items():
        inputs = EPISODE_INPUTS if name == "episode" else [PICTURES]
        archive.add_endpoint(name, tf.function(endpoint, input_signature=inputs, autograph=False))
    try:
        archive.write_out(str(folder), tf.saved_model.SaveOptions(experimental_custom_gradients=False), False)
        write_warmup(folder, model, list(endpoints))
    except tf.errors.ResourceExhaustedError as error:
        raise OSError(errno.ENOSPC, error.message) from error
    except tf.errors.PermissionDeniedError as error:
        raise OSError(errno.EACCES, error.message) from error
