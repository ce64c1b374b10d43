"""A model with the weights that a run starts from."""

import keras

from fewshot_tf.backbones.backbone import IMAGENET_DEVIATION, IMAGENET_MEAN, Backbone
from fewshot_tf.backbones.torch_weights import torch_weights
from fewshot_tf.methods.model import FewShotModel
from fewshot_tf.methods.model_file import load_model
from fewshot_tf.runs.config import Config
from fewshot_tf.runs.shipped_weights import WEIGHTS, init_path
from pipelines.errors import UserError
from pipelines.progress import log

HUB_WEIGHTS = "model.safetensors"


def new_model(config: Config, rescales: bool = True) -> FewShotModel:
    """Seeded random weights, with the backbone's taken from `init` or from its publisher.

    `rescales` lets PyTorch weights bring the scaling of pictures that they were trained with.
    """
    keras.utils.set_random_seed(config.seed)
    model = FewShotModel(config, config.train_shape)
    path = init_path(config.init)
    if shipped := WEIGHTS.get(config.init):
        log.info("%s was trained on %s.", config.init, shipped.terms)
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
        if not rescales:
            model.backbone.mean, model.backbone.deviation = IMAGENET_MEAN, IMAGENET_DEVIATION
    return model


def _copy_backbone(source: FewShotModel, model: FewShotModel, config: Config) -> None:
    path, name = config.init, config.backbone
    held = source.spec.backbone if source.spec else None
    shapes = [[tuple(weight.shape) for weight in own.backbone.weights] for own in (source, model)]
    if held not in (None, name):
        raise UserError(f"{path} holds a {held}. Pass `backbone={held}`.")
    if shapes[0] != shapes[1]:
        raise UserError(f"The backbone of {path} is no {name}. Name the `backbone` that it was made with.")
    if (ink := getattr(source.backbone, "ink", False)) != getattr(model.backbone, "ink", False):
        raise UserError(f"{path} was trained on differently scaled pictures. Pass `ink={ink}`.")
    pooling = source.embedding.pooling
    if pooling not in (config.pooling, config.pretrain_pooling) and config.features == "pooled":
        log.warning("%s was trained with `pooling=%s`, and this run is not.", path, pooling)
    if isinstance(model.backbone, Backbone) and isinstance(source.backbone, Backbone):
        model.backbone.mean, model.backbone.deviation = source.backbone.mean, source.backbone.deviation
    model.backbone.set_weights(source.backbone.get_weights())
