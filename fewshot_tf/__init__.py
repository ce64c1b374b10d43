"""Few-shot image classification in Keras 3. The names in `__all__` are the whole public API."""

import os
from typing import TYPE_CHECKING

from fewshot_tf.lazy import lazy_names

if TYPE_CHECKING:
    from fewshot_tf import backbones, heads, layers, losses, testing
    from fewshot_tf.classifier import Classifier, Prediction
    from fewshot_tf.classifier.estimator import FewShotClassifier
    from fewshot_tf.config.config import Config, make_config
    from fewshot_tf.evaluation.audits import audit_method
    from fewshot_tf.methods.model import FewShotModel
    from fewshot_tf.methods.model_file import load_model
    from fewshot_tf.training.run import train_run
    from pipelines.episode import Episode
    from pipelines.episode_dataset import episode_dataset
    from pipelines.errors import UserError

__all__ = [
    "Classifier",
    "Config",
    "Episode",
    "FewShotClassifier",
    "FewShotModel",
    "Prediction",
    "UserError",
    "audit_method",
    "backbones",
    "episode_dataset",
    "heads",
    "layers",
    "load_model",
    "losses",
    "make_config",
    "testing",
    "train_run",
]

# TensorFlow leaves oneDNN off on some CPUs where it is faster, and bfloat16 needs it.
os.environ.setdefault("TF_ENABLE_ONEDNN_OPTS", "1")
os.environ.setdefault("TF_FORCE_GPU_ALLOW_GROWTH", "true")
# Or recent GPUs would round float32 products to ten bits.
os.environ.setdefault("NVIDIA_TF32_OVERRIDE", "0")
# Or ONNX Runtime would report its use to Microsoft.
os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")

__getattr__ = lazy_names(
    __name__,
    {
        "Classifier": ".classifier",
        "Config": ".config.config",
        "Episode": "pipelines.episode",
        "FewShotClassifier": ".classifier.estimator",
        "FewShotModel": ".methods.model",
        "Prediction": ".classifier",
        "UserError": "pipelines.errors",
        "audit_method": ".evaluation.audits",
        "episode_dataset": "pipelines.episode_dataset",
        "load_model": ".methods.model_file",
        "make_config": ".config.config",
        "train_run": ".training.run",
        **{name: f".{name}" for name in ("backbones", "heads", "layers", "losses", "testing")},
    },
)
