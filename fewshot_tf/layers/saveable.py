"""Layers that save and load without a decorator or a `get_config` of their own."""

import inspect
from typing import Any

import keras


class SaveableLayer(keras.layers.Layer):
    """Registered with Keras, saved with its constructor's arguments, and float32 whatever the policy."""

    def __init_subclass__(cls, **kwargs: Any) -> None:
        super().__init_subclass__(**kwargs)
        keras.saving.register_keras_serializable("fewshot_tf" if is_ours(cls) else cls.__module__)(cls)

    def __new__(cls, *args: Any, **kwargs: Any) -> "SaveableLayer":
        layer = super().__new__(cls, *args, **kwargs)
        # Keras's own record of the arguments is lost to a subclass that extends `get_config`.
        signature = inspect.signature(cls.__init__)
        bound = signature.bind_partial(layer, *args, **kwargs)
        bound.apply_defaults()
        _, *named = (
            name
            for name, p in signature.parameters.items()
            if p.kind not in (p.VAR_POSITIONAL, p.VAR_KEYWORD)
        )
        vars(layer)["_arguments"] = {n: bound.arguments[n] for n in named if n in bound.arguments} | kwargs
        return layer

    def __init__(self, **kwargs: Any) -> None:
        super().__init__(**{"dtype": "float32", **kwargs})

    def get_config(self) -> dict[str, Any]:
        config = self._arguments | super().get_config()
        parameters = inspect.signature(type(self).__init__).parameters
        takes_any = any(parameter.kind == parameter.VAR_KEYWORD for parameter in parameters.values())
        return {name: value for name, value in config.items() if takes_any or name in parameters}


def is_ours(kind: type) -> bool:
    return kind.__module__.partition(".")[0] == "fewshot_tf"
