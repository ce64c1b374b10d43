"""From a Keras layer of transformers to a `RuntimeNetwork`, and the weights back again."""

import hashlib
import json
from typing import Any

import keras
import numpy as np
import tensorflow as tf

from fewshot_tf.backbones.layer_statistics import LayerStatistics
from fewshot_tf.backbones.pretrained.fusing import noting_fusable_steps
from fewshot_tf.backbones.runtime.network import DESCRIPTION, PLACES_GRAPH, ROWS, ROWS_GRAPH, RuntimeNetwork
from fewshot_tf.backbones.runtime.rounding import balance_channels, rounded_kernel
from fewshot_tf.backbones.runtime.translation import Translation, scale_name


def converted(layer: LayerStatistics, precision: str, notes: dict[str, Any] | None = None) -> RuntimeNetwork:
    """The built layer in "int8" or "float32". For int8, the layer's own channels are balanced first.

    Args:
        notes: plain data to keep in the network's description.
    """
    if precision == "int8":
        for tower, size in zip(layer.towers, layer.sizes, strict=True):
            balance_channels(tower, size)
    variables = _variables(layer)
    weights = {}
    for name, variable in variables.items():
        weights[name] = variable.numpy()
        if precision == "int8" and variable.name == "kernel":
            weights[name], weights[scale_name(name)] = rounded_kernel(weights[name])

    def outputs(pictures: tf.Tensor) -> dict[str, tf.Tensor]:
        statistics = layer.statistics(pictures, places=True)
        places = {found.name: found.places for found in statistics if found.places is not None}
        return places | {ROWS: tf.concat([found.values for found in statistics], axis=1)}

    picture = tf.TensorSpec([1, *layer.framing.shape, 3], tf.uint8)
    with noting_fusable_steps() as steps:
        traced = tf.function(outputs, autograph=False).get_concrete_function(picture)
    arrays = dict(weights)
    for graph, names in {ROWS_GRAPH: [ROWS], PLACES_GRAPH: list(traced.structured_outputs)}.items():
        model = Translation(traced, steps, variables, weights).model(names)
        arrays[graph] = np.frombuffer(model.SerializeToString(), np.uint8)
    digest = hashlib.sha256()
    for array in arrays.values():
        digest.update(array)
    description = {
        "digest": digest.hexdigest(),
        "weights": list(weights),
        "layer": keras.saving.serialize_keras_object(layer),
        "precision": precision,
        **(notes or {}),
    }
    return RuntimeNetwork(arrays | {DESCRIPTION: np.frombuffer(json.dumps(description).encode(), np.uint8)})


def restore_weights(layer: LayerStatistics, network: RuntimeNetwork) -> None:
    """Fill a layer that was built from the network's config. Kernels in int8 keep their rounded values."""
    for name, variable in _variables(layer).items():
        scales = network.arrays.get(scale_name(name), np.float32(1))
        variable.assign(network.arrays[name] * scales)


def _variables(layer: LayerStatistics) -> dict[str, keras.Variable]:
    return {f"weights/{number}": variable for number, variable in enumerate(layer.weights)}
