"""What adapters, heads and losses share."""

import inspect
import re
from collections.abc import Sequence
from typing import Any

import keras

from fewshot_tf.layers.saveable import SaveableLayer
from pipelines.episode import Episode


class Part(SaveableLayer):
    """A Keras layer whose first input is an `Episode`. Its constructor's arguments are saved with it.

    What it declares is read by the contract tests, `audit` and `export`.

    Attributes:
        reads: "vectors" `[dim]`, "maps" `[rows, columns, channels]`, or, for a head, "pictures".
        transductive: a query's result may depend on the other queries.
        order_sensitive: a result may depend on where items stand in the episode.
        fixed_size: it takes only as many items as it was built for.
        needs_pairs: it trains on at least two views of each task.
        idle_arguments: those of its arguments that have no effect, which `tune` refuses to search.
    """

    reads = "vectors"
    transductive = order_sensitive = fixed_size = needs_pairs = False
    idle_arguments: tuple[str, ...] = ()

    def __call__(self, episode: Episode, *args: Any, **kwargs: Any) -> Any:
        return super().__call__(as_floats(episode), *args, **kwargs)

    def build_from_config(self, config: dict[str, Any]) -> None:
        if "input_shape" in config:
            config = {"input_shape": Episode(*map(tuple, config["input_shape"]))}
        super().build_from_config(config)


def as_floats(episode: Any) -> Episode:
    """The five tensors as an `Episode` whose labels and masks are float32, even if they came as booleans."""
    support, labels, support_mask, query, query_mask = episode

    def floats(values: Any) -> Any:
        return values if getattr(values, "dtype", None) == "float32" else keras.ops.cast(values, "float32")

    return Episode(support, floats(labels), floats(support_mask), query, floats(query_mask))


def plain_names(parts: Sequence[keras.Layer]) -> list[str]:
    """Their names, without the number that Keras gives each further layer of a class."""
    names = [re.sub(r"_\d+$", "", part.name) for part in parts]
    return [
        name if names.count(name) == 1 else f"{name}{names[:n].count(name) + 1}"
        for n, name in enumerate(names)
    ]


def takes(layer: keras.Layer, argument: str) -> bool:
    return argument in inspect.signature(layer.call).parameters


def call_with(layer: keras.Layer, *inputs: Any, **offered: Any) -> Any:
    """Call the layer with those of the offered arguments that its `call` names."""
    return layer(*inputs, **{name: value for name, value in offered.items() if takes(layer, name)})
