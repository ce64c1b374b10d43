import numpy as np
import pytest

from fewshot_tf import Classifier, UserError
from fewshot_tf.classifier import DEFAULT_STRICTNESS, ReviewRule
from fewshot_tf.exporting import litert_format, onnx_format
from fewshot_tf.exporting.conversion import write_converted
from fewshot_tf.exporting.exportable import open_exportable
from fewshot_tf.exporting.pixel_graph import client_framing
from fewshot_tf.exporting.stored_framing import read_framing, write_framing
from fewshot_tf.server.loaded_classifier import LoadedClassifier
from fewshot_tf.server.loaded_export import LoadedExport
from tests.serving.hard_pictures import DEEP_RANGE, hard_pictures
from tests.synthetic import blotches, encoded


def long(colour, seed):
    return blotches(colour, seed).resize((120, 40))


PICTURES = [long("red", 9), long("purple", 9)]
RED, PURPLE, BLUE = (encoded(picture) for picture in [*PICTURES, long("blue", 9)])
EPISODES = {
    "support": [[RED, BLUE, PURPLE, RED], [BLUE, RED, PURPLE, b""], [RED, b"", b"", b""]],
    "support_labels": [[b"b", b"a", b"b", b"b"], [b"x", b"y", b"", b""], [b"z", b"", b"", b""]],
    "queries": [[PURPLE, BLUE], [b"", PURPLE], [RED, b""]],
}
BAD_EPISODES = [
    ({"queries": [[RED], [b"text"], [RED]]}, r"queries\[1]\[0] cannot be read"),
    ({"support_labels": [[b"a"]] * 3}, "one label for each support picture"),
    ({"support_labels": [[b"a"] * 4] * 3}, "label has no picture"),
    ({"support_labels": [[b""] * 4] * 3}, "at least one labelled"),
    ({"queries": [[b""]] * 3}, "at least one query"),
]


def run(version, signature, inputs):
    return version.run(signature, {name: np.array(items, object) for name, items in inputs.items()})


def assert_served_alike(classifier, folder):
    """`serve` runs a classifier's folder in NumPy, and its export in TensorFlow."""
    direct, exported = LoadedClassifier(1, classifier, DEFAULT_STRICTNESS), LoadedExport(1, folder)
    pictures = {"pictures": [RED, PURPLE, RED]}
    for signature, inputs in {"serving_default": pictures, "embed": pictures, "episode": EPISODES}.items():
        found, expected = run(direct, signature, inputs), run(exported, signature, inputs)
        assert found.keys() == expected.keys() == direct.signatures[signature]["outputs"].keys()
        assert direct.input_ranks(signature) == exported.input_ranks(signature)
        for name, values in expected.items():
            listed = (version.signatures[signature]["outputs"][name] for version in (direct, exported))
            assert len({(output["dtype"], len(output["tensor_shape"]["dim"])) for output in listed}) == 1
            if values.dtype == object:
                np.testing.assert_array_equal(found[name].astype(bytes), values.astype(bytes))
            else:
                np.testing.assert_allclose(found[name], values, atol=2e-3, err_msg=name)
    for change, message in BAD_EPISODES:
        with pytest.raises(UserError, match=message):
            run(direct, "episode", EPISODES | change)
    return run(exported, "serving_default", {"pictures": [RED, PURPLE]})


def examples_of(kind):
    if kind == "several labels":
        labels = {"red": "red", "blue": "blue", "purple": "blue;red", "green": ""}
    else:
        labels = {"red": "red", "blue": "blue"} if kind == "classes" else {"red": "red"}
    pictures = [long(colour, seed) for colour in labels for seed in range(6)]
    return pictures, [label for label in labels.values() for _ in range(6)]


@pytest.mark.parametrize(
    ("backbones", "kind"), [("siglip dinov2", "classes"), ("vit", "one class"), ("vit", "several labels")]
)
def test_each_kind_of_classifier_answers_alike_in_every_export(backbones, kind, tiny_model, tmp_path):
    backbone = ",".join(str(tiny_model(name)) for name in backbones.split())
    multi_label = kind == "several labels"
    classifier = Classifier.fit(
        *examples_of(kind), backbone=backbone, precision="float32", multi_label=multi_label
    )
    decision = classifier.decide(classifier.embed(PICTURES))
    if multi_label:
        classifier.review_rule = ReviewRule("max_error", 0.05, float(decision.confidences.mean()), 0.0)
    else:
        classifier.review_rule = ReviewRule("max_error", 0.05, 0.0, float(decision.familiarities.mean()))
    review = classifier.review_rule.needed(decision)
    assert review.sum() == 1
    classifier.save(tmp_path / "model")
    exportable = open_exportable(tmp_path / "model")

    rows, columns = classifier.encoder.framing.shape
    for runtime, module in {"litert": litert_format, "onnx": onnx_format}.items():
        write_converted(exportable, tmp_path / runtime, runtime)
        run_file = module.runner((tmp_path / runtime).read_bytes())
        for place, picture in enumerate(PICTURES):
            outputs = run_file(np.asarray(picture.resize((columns, rows)))[None])
            second = (
                classifier.head.present(decision.probabilities) if multi_label else decision.familiarities
            )
            for found, expected in zip(outputs, [decision.probabilities, second, review], strict=True):
                np.testing.assert_allclose(found[0], expected[place], atol=2e-3)
    if kind != "one class":
        exportable.write_saved_model(tmp_path / "saved")
        outputs = assert_served_alike(classifier, tmp_path / "saved")
        np.testing.assert_allclose(outputs["probabilities"], decision.probabilities, atol=2e-3)
        assert outputs["review"].tolist() == review.tolist()
        labels = [prediction.label for prediction in classifier.predict(PICTURES)]
        assert outputs["labels"].astype(str).tolist() == labels
        assert not multi_label or labels == ["red", "blue;red"]


def test_the_range_of_deep_examples_reaches_serve_and_every_export(tiny_model, tmp_path):
    files = hard_pictures()
    grey, colour = files["deep-grey.png"], files["deep-colour.png"]
    classifier = Classifier.fit(
        [grey, colour], ["grey", "colour"], backbone=tiny_model("vit"), precision="float32"
    )
    framing = classifier.encoder.framing
    assert framing.tones.value_range == pytest.approx(DEEP_RANGE, abs=50)
    outputs = run(LoadedClassifier(1, classifier, 0.0), "serving_default", {"pictures": [grey, colour]})
    assert outputs["labels"].tolist() == ["grey", "colour"]

    classifier.save(tmp_path / "model")
    exported_framing = open_exportable(tmp_path / "model").model.framing
    assert client_framing(exported_framing)["value_range"] == framing.tones.value_range
    write_framing(tmp_path, exported_framing)
    assert read_framing(tmp_path) == framing
