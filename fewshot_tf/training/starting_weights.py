"""A model with the weights that a run starts from."""

from pathlib import Path

import keras

from fewshot_tf.backbones.torch_weights import torch_weights
from fewshot_tf.methods.model import FewShotModel
from fewshot_tf.methods.model_file import load_model
from fewshot_tf.runs.config import Config
from pipelines.errors import UserError
from pipelines.progress import log

HUB_WEIGHTS = "model.safetensors"


def new_model(config: Config) -> FewShotModel:
    """Seeded random weights, with the backbone's taken from `--init` or from its publisher."""
    keras.utils.set_random_seed(config.seed)
    model = FewShotModel(config, config.train_shape)
    path = Path(config.init)
    if not config.init:
        model.backbone.load_pretrained()
    elif path.suffix.lower() == ".keras" or (path.is_dir() and not (path / HUB_WEIGHTS).exists()):
        _copy_backbone(load_model(path), model, path)
    else:
        with torch_weights(path / HUB_WEIGHTS if path.is_dir() else path, config.backbone) as weights:
            model.backbone.load_torch(weights)
    return model


def _copy_backbone(source: FewShotModel, model: FewShotModel, path: Path) -> None:
    if source.spec.backbone != model.spec.backbone:
        raise UserError(f"{path} holds a {source.spec.backbone}. Pass --backbone {source.spec.backbone}.")
    if source.spec.ink != model.spec.ink:
        flag = "--ink" if source.spec.ink else "--no-ink"
        raise UserError(f"{path} was trained on differently scaled pictures. Pass {flag}.")
    if source.spec.pooling != model.spec.pooling and model.spec.features == "pooled":
        log.warning("%s was trained with --pooling %s, and this run is not.", path, source.spec.pooling)
    model.backbone.set_weights(source.backbone.get_weights())
