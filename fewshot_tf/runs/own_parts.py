"""What the settings must know of a user's method or backbone. Only that imports TensorFlow."""

from typing import Any

from fewshot_tf.backbones import BACKBONES
from fewshot_tf.methods.registry import METHODS, Method


def find_method(name: str, cpu_devices: int) -> Method:
    if name in METHODS:
        return METHODS[name]
    from fewshot_tf.methods.assembly import described

    _start_tensorflow(cpu_devices)
    return described(name)


def backbone_settings(name: str, cpu_devices: int) -> dict[str, Any]:
    """The `size` of a user's backbone, if it takes only one."""
    if name in BACKBONES:
        return {}
    from fewshot_tf.methods.assembly import own_backbone

    _start_tensorflow(cpu_devices)
    backbone = own_backbone(name)
    shapes = [
        layer.input_shape
        for layer in (backbone, *getattr(backbone, "layers", ()))
        if hasattr(layer, "input_shape")
    ]
    sides = [shape[1] for shape in shapes[:1] if len(shape) == 4 and shape[3] == 3 and shape[1]]
    return {"size": sides[0]} if sides else {}


def _start_tensorflow(cpu_devices: int) -> None:
    """Making a part may make a variable, after which the devices cannot be chosen."""
    from fewshot_tf.runs.strategy import choose_strategy

    choose_strategy(cpu_devices)
