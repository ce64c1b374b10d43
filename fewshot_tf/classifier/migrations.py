"""Classifiers of formats 1 and 2, turned into today's parts as they are loaded. Nothing else knows of them.

Both formats kept the backbones inside a whole `FewShotModel`, and a thumbnail of each example. Format 1
judged familiarity by a cosine. Its head is fitted again from the stored features.
"""

import dataclasses
import json
import tempfile
from pathlib import Path
from typing import Any

import numpy as np

from fewshot_tf.classifier.data.examples import ExampleSet
from fewshot_tf.classifier.data.pictures import keep_thumbnail
from fewshot_tf.classifier.features.encoder import Encoder
from fewshot_tf.classifier.features.names import ClassNames
from fewshot_tf.classifier.fitting import ClassifierParts, fit_examples
from fewshot_tf.classifier.head.heads import Head, HeadChoice, LinearHead
from fewshot_tf.classifier.head.inspection import OneClassHead
from fewshot_tf.classifier.head.options import FitOptions
from fewshot_tf.classifier.head.report import plain_report
from pipelines.framing import Tones

MODEL = "model.keras"


def checksums(description: dict[str, Any]) -> dict[str, int]:
    """The checksum of each file that an old description names."""
    found = {"arrays.safetensors": description["checksum"]}
    if description["format"] == 2:
        found[MODEL] = description["model_checksum"]
    return found


def unpickled(files: dict[str, bytes]) -> tuple[dict[str, Any], dict[str, bytes]]:
    """The description and the parts of an old pickle, which held the folder's files by name."""
    parts = {name.partition("-")[0] + Path(name).suffix: content for name, content in files.items()}
    return json.loads(files["classifier.json"]), parts


def migrated(
    description: dict[str, Any], arrays: dict[str, np.ndarray], files: dict[str, bytes]
) -> ClassifierParts:
    examples = _examples(description, arrays)
    encoder = _encoder(description, arrays, files)
    options = _options(description, arrays, examples)
    if description.get("rule", "cosine") == "cosine":
        return fit_examples(encoder, examples, options, may_download=False)
    head = _head(description, arrays)
    if encoder.layout.adapter:
        adapter = encoder.layout.adapter.with_support(examples.features, examples.label_numbers())
        head = dataclasses.replace(head, adapter=adapter)
    if head.class_count != len(options.classes_of(examples)):
        raise ValueError("the examples' labels do not match the head")
    report = plain_report(head, examples, encoder.layout, [])
    report.update({key: value for key, value in description["report"].items() if key != "tried"})  # type: ignore[typeddict-item]
    return ClassifierParts(encoder, examples, head, options, report)


def _examples(description: dict[str, Any], arrays: dict[str, np.ndarray]) -> ExampleSet:
    """The thumbnails move to this machine's cache."""
    stored = description["examples"]
    thumbnails = np.split(arrays["thumbnails"], arrays["thumbnail_ends"])[:-1]
    for example, thumbnail in zip(stored, thumbnails, strict=True):
        keep_thumbnail(example["digest"], thumbnail.tobytes())
    tuned_on = set(description.get("tuned_on", ()))
    return ExampleSet.of(
        labels=[example["label"] for example in stored],
        names=[example["name"] for example in stored],
        digests=[example["digest"] for example in stored],
        features=arrays["features"],
        in_estimate=[example["digest"] not in tuned_on for example in stored],
    )


def _encoder(description: dict[str, Any], arrays: dict[str, np.ndarray], files: dict[str, bytes]) -> Encoder:
    from fewshot_tf.backbones.layer_statistics import LayerStatistics
    from fewshot_tf.classifier.features.keras_backend import RunStatistics
    from fewshot_tf.methods.model import FewShotModel
    from fewshot_tf.methods.model_file import load_model

    if description["format"] == 1:  # the weights are among the arrays
        model = FewShotModel.from_config(description["model"])
        model.restore({name.removeprefix("model/"): array for name, array in arrays.items()})
    else:
        with tempfile.TemporaryDirectory() as scratch:
            Path(scratch, MODEL).write_bytes(files[MODEL])
            model = load_model(Path(scratch, MODEL))
    framing = model.framing.with_tones(Tones.from_json(None))
    if isinstance(model.backbone, LayerStatistics):
        return Encoder.around(model.backbone, framing, model.backbone.precision)
    encoder = Encoder.around(RunStatistics(model), framing, "float32")
    if encoder.layout.adapter and description.get("plain_attention", True):
        # In format 1 everything attended to the examples, whatever the run's block said.
        adapter = dataclasses.replace(encoder.layout.adapter, keys="support", targets="all")
        encoder.layout = encoder.layout._replace(adapter=adapter)
    return encoder


def _options(description: dict[str, Any], arrays: dict[str, np.ndarray], examples: ExampleSet) -> FitOptions:
    if "names" not in description:
        return FitOptions(description["head"])
    names = ClassNames.from_stored(description["names"], arrays["names"])
    # It was made from names if a named class has no example, or if every class is named.
    is_of_names = not set(names.words) < set(examples.classes)
    return FitOptions(description["head"], names, tuple(sorted(names.words)) if is_of_names else ())


def _head(description: dict[str, Any], arrays: dict[str, np.ndarray]) -> Head:
    shared: dict[str, Any] = {
        "choice": HeadChoice(**description["report"]["head"]),
        "mean": arrays["mean"],
        "scales": arrays["scales"],
        "held_out_familiarities": np.array(description["familiarity"]["held_out"], np.float32),
    }
    if description["rule"] == "one class":
        # It kept unit patches and took 1 − cosine, which is the squared distance at this scale.
        scale = np.float32(0.5**0.5)
        return OneClassHead(
            example_rows=arrays["rows"],
            typical=arrays["usual"],
            whitening=scale * np.eye(arrays["patches"].shape[1], dtype=np.float32),
            patch_centres=scale * arrays["patches"],
            **shared,
        )
    linear: dict[str, Any] = {
        name: arrays[name] for name in ("kernel", "bias", "prototypes", "usual_axes", "factors")
    }
    return LinearHead(**linear, **shared)
