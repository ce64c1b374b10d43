"""Requests that TF Serving replays before it takes traffic, so that no client pays for the first run."""

import io
from pathlib import Path

import numpy as np
import tensorflow as tf
from PIL import Image
from tensorflow_serving.apis.predict_pb2 import PredictRequest
from tensorflow_serving.apis.prediction_log_pb2 import PredictionLog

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
    request = PredictRequest(model_spec={"signature_name": signature})
    for name, values in inputs.items():
        request.inputs[name].CopyFrom(tf.make_tensor_proto(np.array(values, object), tf.string))
    return PredictionLog(predict_log={"request": request}).SerializeToString()


def grey_jpeg() -> bytes:
    file = io.BytesIO()
    Image.new("RGB", (64, 48), "grey").save(file, "JPEG")
    return file.getvalue()
