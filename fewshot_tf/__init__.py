"""Few-shot image classification in Keras 3. The names in `__all__` are the whole public API."""

import importlib
import os
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from fewshot_tf.classifier.classifier import Classifier
    from fewshot_tf.evaluation.audits import audit_method
    from fewshot_tf.methods.model import FewShotModel
    from fewshot_tf.methods.model_file import load_model
    from fewshot_tf.runs.config import Config
    from fewshot_tf.runs.defaults import make_config
    from fewshot_tf.training.run import train_run
    from pipelines.episode import Episode
    from pipelines.errors import UserError

__all__ = [
    "Classifier",
    "Config",
    "Episode",
    "FewShotModel",
    "UserError",
    "audit_method",
    "load_model",
    "make_config",
    "train_run",
]

# TensorFlow leaves oneDNN off on some CPUs where it is faster, and bfloat16 needs it.
os.environ.setdefault("TF_ENABLE_ONEDNN_OPTS", "1")

# Names load on first use, because importing TensorFlow takes seconds.
_HOMES = {
    "Classifier": "fewshot_tf.classifier.classifier",
    "Config": "fewshot_tf.runs.config",
    "Episode": "pipelines.episode",
    "FewShotModel": "fewshot_tf.methods.model",
    "UserError": "pipelines.errors",
    "audit_method": "fewshot_tf.evaluation.audits",
    "load_model": "fewshot_tf.methods.model_file",
    "make_config": "fewshot_tf.runs.defaults",
    "train_run": "fewshot_tf.training.run",
}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(importlib.import_module(_HOMES[name]), name)
