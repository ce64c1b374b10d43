"""A classifier's own folder, answered by `predict`'s encoder and head, with the signatures of its export.

So it runs in the classifier's precision, and needs TensorFlow only if its backbone does.
"""

from typing import Any

import numpy as np

from fewshot_tf.classifier import JOINER, UNKNOWN, Classifier
from fewshot_tf.exporting.episode_rules import NEEDS_QUERY, NEEDS_SUPPORT, NO_PICTURE, UNEQUAL_SHAPES
from fewshot_tf.exporting.exportable import further_outputs
from fewshot_tf.heads import HEADS
from fewshot_tf.server.loaded_version import (
    DEFAULT_SIGNATURE,
    LoadedVersion,
    Tensors,
    place_name,
    read_sent_picture,
)
from pipelines.errors import UserError

PICTURES_AT_ONCE = 16
DTYPES = {"f": "DT_FLOAT", "b": "DT_BOOL", "O": "DT_STRING"}


class LoadedClassifier(LoadedVersion):
    classifier: Classifier

    def __init__(self, number: int, classifier: Classifier, strictness: float) -> None:
        self.number = number
        self.classifier = classifier
        self.tones = classifier.encoder.framing.tones
        self._strictness = strictness
        # A first pass opens the backbone, so that no client waits for that.
        features = classifier.encoder.embed(np.zeros((1, *classifier.encoder.framing.shape, 3), np.uint8))
        self.signatures = _signatures(self._classify(features), features.shape[1])

    def run(self, signature: str, inputs: Tensors) -> Tensors:
        if signature == "episode":
            return self._classify_episodes(**inputs)
        features = self._features("pictures", inputs["pictures"])
        return {"embeddings": features} if signature == "embed" else self._classify(features)

    def _features(self, input_name: str, files: np.ndarray) -> np.ndarray:
        """`[*files.shape, dim]`. A picture is embedded once, and an episode's padding gets zeros."""
        encoder = self.classifier.encoder
        places: dict[bytes, list[tuple[int, ...]]] = {}
        for place, file in np.ndenumerate(files):
            if file or input_name == "pictures":
                places.setdefault(file, []).append(place)
        distinct = list(places)
        features = np.zeros((*files.shape, encoder.dim), np.float32)
        for start in range(0, len(distinct), PICTURES_AT_ONCE):
            part = distinct[start : start + PICTURES_AT_ONCE]
            pixels = [
                read_sent_picture(file, encoder.framing, place_name(input_name, places[file][0]))
                for file in part
            ]
            rows = encoder.embed(np.stack(pixels))
            for file, row in zip(part, rows, strict=True):
                for place in places[file]:
                    features[place] = row
        return features

    def _classify(self, features: np.ndarray) -> Tensors:
        decision = self.classifier.decide(features, self._strictness)
        classes = np.array(self.classifier.classes, object)
        further = further_outputs(self.classifier, decision)
        if self.classifier.multi_label:
            labels = np.array([JOINER.join(classes[present]) for present in further["present"]], object)
        else:
            labels = np.where(decision.known, classes[decision.likeliest], UNKNOWN)
        return {
            "labels": labels,
            "confidences": decision.confidences,
            "probabilities": decision.probabilities,
            "classes": np.tile(classes, (len(features), 1)),
            "known": decision.known,
            "familiarities": decision.familiarities,
            **further,
        }

    def _classify_episodes(
        self, support: np.ndarray, support_labels: np.ndarray, queries: np.ndarray
    ) -> Tensors:
        """SimpleShot, which is the head of an export's `episode`: prototypes of features at unit length."""
        _check_episodes(support, support_labels, queries)
        support_rows = _unit(self._features("support", support))
        query_rows = _unit(self._features("queries", queries))
        task_classes = [list(dict.fromkeys(filter(None, labels))) for labels in support_labels]
        way = max(map(len, task_classes))
        classes = np.full((len(queries), way), b"", object)
        probabilities = np.zeros((*queries.shape, way), np.float32)
        for task, names in enumerate(task_classes):
            prototypes = np.stack(
                [support_rows[task, support_labels[task] == name].mean(0) for name in names]
            )
            # Minus the squared distance, less the query's own length, which is the same for every class.
            scores = 2 * query_rows[task] @ prototypes.T - np.square(prototypes).sum(axis=1)
            powers = np.exp(scores / HEADS["simpleshot"].temperature)
            probabilities[task, :, : len(names)] = powers / powers.sum(axis=1, keepdims=True)
            classes[task, : len(names)] = names
        labels = np.take_along_axis(classes, probabilities.argmax(axis=2), axis=1)
        labels[queries == b""] = b""
        probabilities[queries == b""] = 0
        return {
            "labels": labels,
            "confidences": probabilities.max(axis=2),
            "probabilities": probabilities,
            "classes": classes,
        }


def _check_episodes(support: np.ndarray, support_labels: np.ndarray, queries: np.ndarray) -> None:
    if support.shape != support_labels.shape or len(support) != len(queries):
        shapes = f"support {support.shape}, support_labels {support_labels.shape}, queries {queries.shape}"
        raise UserError(f"{UNEQUAL_SHAPES} {shapes}")
    is_labelled = support_labels != b""
    if np.any(is_labelled & (support == b"")):
        raise UserError(NO_PICTURE)
    if not is_labelled.any(axis=1).all():
        raise UserError(NEEDS_SUPPORT)
    if not np.any(queries != b""):
        raise UserError(NEEDS_QUERY)


def _unit(rows: np.ndarray) -> np.ndarray:
    return rows / np.linalg.norm(rows, axis=-1, keepdims=True).clip(1e-6)


def _signatures(classified: Tensors, dim: int) -> dict[str, Any]:
    """`classified` is what the default signature gave for some picture. A size of -1 is any size."""
    pictures = {"pictures": ("DT_STRING", [-1])}
    strings = ("DT_STRING", [-1, -1])
    answers = {name: (DTYPES[rows.dtype.kind], [-1, *rows.shape[1:]]) for name, rows in classified.items()}
    episode_inputs = dict.fromkeys(("support", "support_labels", "queries"), strings)
    episode_outputs = {
        "labels": strings,
        "confidences": ("DT_FLOAT", [-1, -1]),
        "probabilities": ("DT_FLOAT", [-1, -1, -1]),
        "classes": strings,
    }
    return {
        DEFAULT_SIGNATURE: _signature(pictures, answers),
        "embed": _signature(pictures, {"embeddings": ("DT_FLOAT", [-1, dim])}),
        "episode": _signature(episode_inputs, episode_outputs),
    }


def _signature(inputs: dict[str, Any], outputs: dict[str, Any]) -> dict[str, Any]:
    def tensor(name: str, dtype: str, shape: list[int]) -> dict[str, Any]:
        axes = [{"size": str(size), "name": ""} for size in shape]
        return {"name": name, "dtype": dtype, "tensor_shape": {"dim": axes, "unknown_rank": False}}

    return {
        "inputs": {name: tensor(name, dtype, shape) for name, (dtype, shape) in inputs.items()},
        "outputs": {name: tensor(name, dtype, shape) for name, (dtype, shape) in outputs.items()},
        "method_name": "tensorflow/serving/predict",
    }
