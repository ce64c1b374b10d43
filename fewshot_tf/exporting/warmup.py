"""Requests that TF Serving replays before it takes traffic, so that no client pays for the first run."""

import io
from pathlib import Path

import numpy as np
import tensorflow as tf
from PIL import Image

from fewshot_tf.methods.model import FewShotModel
from pipelines.episode import EpisodeShape

WARMUP_FILE = "assets.extra/tf_serving_warmup_requests"


def write_warmup(folder: Path, model: FewShotModel, signatures: list[str]) -> None:
    """One request for each signature, as TFRecords of `PredictionLog` messages."""
    picture, shape = grey_jpeg(), model.episode_shape or EpisodeShape()
    supports, queries = (shape.supports, shape.queries) if model.fixed_size else (2, 1)
    episode = {
        "support": [[picture] * supports],
        "support_labels": [[b"%d" % (place % shape.way) for place in range(supports)]],
        "queries": [[picture] * queries],
    }
    (folder / WARMUP_FILE).parent.mkdir(exist_ok=True)
    with tf.io.TFRecordWriter(str(folder / WARMUP_FILE)) as writer:
        for name in signatures:
            writer.write(_prediction_log(name, episode if name == "episode" else {"pictures": [picture]}))


def _prediction_log(signature: str, inputs: dict[str, list]) -> bytes:
    """The message, by field number; its class is in a package that pins its own TensorFlow."""
    request = _field(1, _field(3, signature.encode()))  # model_spec.signature_name
    for name, values in inputs.items():
        tensor = tf.make_tensor_proto(np.array(values, object), tf.string).SerializeToString()
        request += _field(2, _field(1, name.encode()) + _field(2, tensor))  # inputs[name]
    return _field(6, _field(1, request))  # predict_log.request


def _field(number: int, content: bytes) -> bytes:
    """A length-delimited protobuf field."""
    head, length = [number << 3 | 2], len(content)
    while length > 127:
        head.append(length & 127 | 128)
        length >>= 7
    return bytes([*head, length]) + content


def grey_jpeg() -> bytes:
    Image.new("RGB", (64, 48), "grey").save(file := io.BytesIO(), "JPEG")
    return file.getvalue()
