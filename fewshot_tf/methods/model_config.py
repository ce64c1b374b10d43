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
    classes = {entry.get("registered_name") or "": _class_of(entry) for entry in _class_entries(parts)}
    known = {name: kind for name, kind in classes.items() if kind}
    try:
        arguments = keras.saving.deserialize_keras_object(parts, known, safe_mode=True)
    except (TypeError, ValueError) as error:
        if "safe_mode" not in str(error):
            raise
        raise UserError(
            "The model holds a Lambda layer or other stored code, which loading never runs. Write it as a "
            "subclass of keras.Layer."
        ) from error
    _build_sequentials(arguments["backbone"])
    return arguments


def _build_sequentials(backbone: keras.Layer) -> None:
    """Build each Sequential that starts with an Input, for that Input's shape.

    Keras would do so only after the whole model is loaded. The model calls its backbone before then, and
    such a Sequential refuses to be built by a call, since the call has a batch size.
    """
    for layer in reversed(backbone._flatten_layers()):
        if isinstance(layer, keras.Sequential) and not layer.built:
            layer._maybe_rebuild()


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
