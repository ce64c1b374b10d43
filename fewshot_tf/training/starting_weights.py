"""A model with the weights that a run starts from."""

import keras

from fewshot_tf.backbones.backbone import Backbone
from fewshot_tf.backbones.torch_weights import torch_weights
from fewshot_tf.config.config import Config
from fewshot_tf.config.shipped_weights import WEIGHTS, init_path
from fewshot_tf.methods.model import FewShotModel
from fewshot_tf.methods.model_file import load_model
from pipelines.errors import UserError
from pipelines.progress import log

HUB_WEIGHTS = "model.safetensors"


def new_model(config: Config) -> FewShotModel:
    """Seeded random weights, with the backbone's taken from `init` or from its publisher."""
    keras.utils.set_random_seed(config.seed)
    model = FewShotModel(config, config.train_shape)
    path = init_path(config.init)
    if config.init in WEIGHTS:
        log.info("%s was trained on %s.", config.init, WEIGHTS[config.init].terms)
    if not config.init:
        if isinstance(model.backbone, Backbone):
            model.backbone.load_pretrained()
    elif path.suffix.lower() == ".keras" or (path.is_dir() and not (path / HUB_WEIGHTS).exists()):
        _copy_backbone(load_model(path), model, config)
    elif not isinstance(model.backbone, Backbone):
        raise UserError(
            f"{path} cannot fill {config.backbone}. Load its weights in that function, and drop `init`."
        )
    else:
        with torch_weights(path / HUB_WEIGHTS if path.is_dir() else path, config.backbone) as weights:
            model.backbone.load_torch(weights)
        # The weights bring the scaling of pictures that they were trained with, but the run's options win.
        for name in ("mean", "deviation"):
            if f"backbone.{name}" in config.options:
                setattr(model.backbone, name, tuple(config.options[f"backbone.{name}"]))
    return model


def _copy_backbone(source: FewShotModel, model: FewShotModel, config: Config) -> None:
    path, name = config.init, config.backbone
    held = source.backbone_name
    if held not in ("", name):
        raise UserError(f"{path} holds a {held}. Pass `backbone={held}`.")
    if _backbone_shapes(source) != _backbone_shapes(model):
        raise UserError(f"The backbone of {path} is no {name}. Name the `backbone` that it was made with.")
    ink = getattr(source.backbone, "ink", False)
    if ink != getattr(model.backbone, "ink", False):
        raise UserError(f"{path} was trained on differently scaled pictures. Pass `ink={ink}`.")
    pooling = source.embedding.pooling
    if pooling not in (config.pooling, config.pretrain_pooling) and config.features == "pooled":
        log.warning("%s was trained with `pooling=%s`, and this run is not.", path, pooling)
    if isinstance(model.backbone, Backbone) and isinstance(source.backbone, Backbone):
        model.backbone.mean, model.backbone.deviation = source.backbone.mean, source.backbone.deviation
    model.backbone.set_weights(source.backbone.get_weights())


def _backbone_shapes(model: FewShotModel) -> list[tuple[int, ...]]:
    return [tuple(weight.shape) for weight in model.backbone.weights]
