"""A model's parts as plain data, and back. The data can name a class, but never cause an import."""

import sys
from collections.abc import Iterator, Sequence
from typing import Any

import keras

from fewshot_tf import backbones, heads, layers, losses
from fewshot_tf.backbones import layer_statistics  # noqa: F401 (a classifier's backbone registers itself)
from fewshot_tf.methods.registry import import_published
from pipelines.errors import UserError

MODEL_FORMAT = 3


def serialized(
    backbone: keras.Layer,
    adapters: Sequence[keras.Layer],
    head: keras.Layer,
    extra_losses: Sequence[keras.Layer],
) -> dict[str, Any]:
    def serialized_part(part: keras.Layer, *dropped: str) -> dict[str, Any]:
        config = keras.saving.serialize_keras_object(part)
        return {key: value for key, value in config.items() if key not in ("compile_config", *dropped)}

    # The model builds what follows the backbone, and knows more of its input than Keras has recorded.
    return {
        "backbone": serialized_part(backbone),
        "adapters": [serialized_part(adapter, "build_config") for adapter in adapters],
        "head": serialized_part(head, "build_config"),
        "extra_losses": [serialized_part(loss, "build_config") for loss in extra_losses],
    }


def deserialized(parts: dict[str, Any]) -> dict[str, Any]:
    """`FewShotModel`'s arguments. A user's classes come from modules that are imported already."""
    import_published()
    parts = parts | {"backbone": _built_for_their_inputs(parts["backbone"])}
    classes = {entry.get("registered_name") or "": _class_of(entry) for entry in _class_entries(parts)}
    known = {name: kind for name, kind in classes.items() if kind}
    try:
        return keras.saving.deserialize_keras_object(parts, known, safe_mode=True)
    except (TypeError, ValueError) as error:
        if "safe_mode" not in str(error):
            raise
        raise UserError(
            "The model holds a Lambda layer or other stored code, which loading never runs. Write it as a "
            "subclass of keras.Layer."
        ) from error


def _built_for_their_inputs(config: Any) -> Any:
    """A Sequential that starts with an Input stores the shape of its first batch, and then refuses it."""
    if isinstance(config, list):
        return [_built_for_their_inputs(value) for value in config]
    if not isinstance(config, dict):
        return config
    config = {key: _built_for_their_inputs(value) for key, value in config.items()}
    if config.get("class_name") == "Sequential":
        for first in config["config"]["layers"][:1]:
            if first["class_name"] == "InputLayer":
                config["build_config"] = {"input_shape": first["config"]["batch_shape"]}
    return config


def _class_entries(config: Any) -> Iterator[dict[str, Any]]:
    """Every entry, at any depth, that names a class."""
    if isinstance(config, dict):
        if config.get("module") and config.get("class_name") not in (None, "function"):
            yield config
        config = list(config.values())
    if isinstance(config, list | tuple):
        for value in config:
            yield from _class_entries(value)


def _class_of(entry: dict[str, Any]) -> type | None:
    """None where Keras finds the class itself."""
    module, name = entry["module"], entry["class_name"]
    package = module.partition(".")[0]
    if package == "keras" or keras.saving.get_registered_object(entry.get("registered_name")):
        return None
    ours = [
        home
        for home in (backbones, heads, layers, losses)
        if package == "fewshot_tf" and name in home.__all__
    ]
    kind = getattr(ours[0] if ours else sys.modules.get(module), name, None)
    if isinstance(kind, type) and issubclass(kind, keras.Layer):
        return kind
    if package == "fewshot_tf":
        raise UserError(f"The model has a part, {name}, that this release lacks. Upgrade fewshot-tf.")
    raise UserError(
        f"The model has a part, {name}, from the module {module}. Loading runs no code that you have not "
        f"named: if you trust that module, `import={module}` first."
    )
