"""Backbones, which turn pictures into maps. Listing them imports no TensorFlow."""

from fewshot_tf.backbones.registry import BACKBONES as BACKBONES
from fewshot_tf.backbones.registry import PRETRAINED as PRETRAINED
from fewshot_tf.backbones.registry import backbone_entry as backbone_entry
from fewshot_tf.backbones.registry import make_backbone as make_backbone
from fewshot_tf.lazy import lazy_names

_PLACES = [entry.path.split(":") for entry in BACKBONES.values()]
_HOMES = {"Backbone": ".backbone"} | {class_name: f".{module}" for module, class_name in _PLACES}
__all__ = sorted(_HOMES)
__getattr__ = lazy_names(__name__, _HOMES)
