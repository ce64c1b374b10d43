"""Writing a SavedModel that TensorFlow's C++ loader runs without this package."""

import errno
from pathlib import Path

import keras
import tensorflow as tf

from fewshot_tf.methods.model import FewShotModel
from fewshot_tf.serving.episode_signature import EPISODE_INPUTS, classify_episodes


def write_saved_model(model: FewShotModel, folder: Path) -> None:
    def episode(support: tf.Tensor, support_labels: tf.Tensor, queries: tf.Tensor) -> dict[str, tf.Tensor]:
        return classify_episodes(model, support, support_labels, queries)

    archive = keras.export.ExportArchive()
    archive.track(model)
    archive.add_endpoint("episode", tf.function(episode, input_signature=EPISODE_INPUTS, autograph=False))
    try:
        archive.write_out(str(folder), verbose=False)
    except tf.errors.ResourceExhaustedError as error:
        raise OSError(errno.ENOSPC, error.message) from error
