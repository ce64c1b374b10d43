"""A classifier's precision: stored, used without TensorFlow, and the same for every picture."""

import json
import os
import subprocess
import sys

import numpy as np
import pytest

from fewshot_tf import Classifier, UserError
from fewshot_tf.classifier import Encoder, choose_source, pixel_digest
from fewshot_tf.classifier.features import runtime_backend
from fewshot_tf.classifier.head import leaving_out
from tests.synthetic import blotches

COLOURS = ("blue", "green", "red")
PIXELS = np.stack([blotches(colour, 99, (32, 32)) for colour in COLOURS])


def shots(count):
    return {colour: [blotches(colour, seed) for seed in range(count)] for colour in COLOURS}


@pytest.fixture(scope="module")
def rounded(tiny_model):
    return Classifier.fit(shots(4), backbone=tiny_model("dinov2"), precision="int8")


def test_int8_is_stored_whole_and_predicts_without_tensorflow(rounded, tmp_path):
    rounded.save(tmp_path / "model")
    loaded = Classifier.load(tmp_path / "model")
    assert loaded.encoder.precision == "int8"
    np.testing.assert_array_equal(loaded.example_set.features, rounded.example_set.features)
    np.testing.assert_array_equal(loaded.encoder.embed(PIXELS), rounded.encoder.embed(PIXELS))

    blotches("red", 50).save(tmp_path / "new.png")
    program = "import sys; sys.modules['tensorflow'] = None; from fewshot_tf.predict import main; main()"
    arguments = [tmp_path / "model", tmp_path / "new.png", "--json", "--unknown", "off"]
    printed = subprocess.check_output([sys.executable, "-c", program, *arguments], text=True)
    assert json.loads(printed)[0]["label"] == "red"


def test_the_runtime_reports_to_nobody():
    assert os.environ["ORT_DISABLE_TELEMETRY"] == "1"


def test_exports_get_the_same_network_in_keras(rounded):
    rows = rounded.encoder.embed(PIXELS)
    in_keras = rounded.encoder.episode_model().embed(PIXELS).numpy()
    assert 0 < np.linalg.norm(in_keras - rows) < 0.02 * np.linalg.norm(rows)


def test_a_network_is_converted_once_and_again_if_its_file_is_damaged(rounded, tiny_model, monkeypatch):
    conversions = []
    monkeypatch.setattr(
        runtime_backend.RuntimeBackend,
        "of_layer",
        lambda *_: conversions.append(1) or rounded.encoder.backend,
    )
    source = choose_source(tiny_model("dinov2"), precision="int8")
    Encoder.of(source)
    assert not conversions
    recipe = runtime_backend._recipe_digest(source)
    (file,) = runtime_backend.cache_folder("networks").glob(f"{recipe}-*")
    file.write_bytes(file.read_bytes()[:-9] + b"overwrite")
    np.testing.assert_array_equal(Encoder.of(source).embed(PIXELS), rounded.encoder.embed(PIXELS))
    Encoder.of(source)
    assert len(conversions) == 1


def test_the_cache_keeps_only_the_newest_networks(tmp_path):
    for age in range(10):
        file = tmp_path / f"{age}.runtime.safetensors"
        file.touch()
        os.utime(file, (1000 - age, 1000 - age))
    runtime_backend._delete_older_networks(tmp_path)
    assert sorted(file.name[0] for file in tmp_path.iterdir()) == list("01234567")


def test_a_gpu_takes_float32_through_keras(tiny_model, monkeypatch):
    encoder = Encoder.of(choose_source(tiny_model("dinov2"), precision="float32"))
    on_the_processor = encoder.embed(PIXELS[:1])
    monkeypatch.setattr(runtime_backend, "has_gpu", lambda: True)
    monkeypatch.delattr(runtime_backend.RuntimeNetwork, "rows")
    np.testing.assert_allclose(encoder.embed(PIXELS[:1]), on_the_processor, atol=1e-5)


@pytest.mark.parametrize(("has_gpu", "precision"), [(False, "int8"), (True, "float32")])
def test_auto_is_int8_unless_there_is_a_gpu(has_gpu, precision, monkeypatch):
    monkeypatch.setattr("fewshot_tf.classifier.features.source.has_gpu", lambda: has_gpu)
    assert choose_source().precision == precision


def test_int8_is_refused_for_a_backbone_that_is_no_transformer():
    assert choose_source("resnet18").precision == "float32"
    with pytest.raises(UserError, match="int8 is for"):
        choose_source("dinov2-small,resnet18", precision="int8")


def test_a_backbone_that_sees_nothing_is_left_out(tiny_model, tmp_path, monkeypatch):
    blind = tmp_path / "blind"  # its scaling leaves only a picture's blue, which the classes share
    blind.mkdir()
    for file in tiny_model("vit").iterdir():
        (blind / file.name).write_bytes(file.read_bytes())
    scaling = {"image_mean": 0.5, "image_std": [1e6, 1e6, 0.05]}
    (blind / "preprocessor_config.json").write_text(json.dumps(scaling))
    examples = {
        colour: [blotches(colour, first + n) for n in range(30)]
        for colour, first in [("red", 0), ("lime", 30)]
    }
    options = {"backbone": f"{tiny_model('dinov2')},{blind}", "precision": "int8"}

    classifier = Classifier.fit(examples, **options)
    assert classifier.report["backbone"] == "dinov2"
    first = classifier.example_set.digests[0]
    picture = next(p for p in examples["lime"] if pixel_digest(classifier.encoder.framing.apply(p)) == first)
    np.testing.assert_array_equal(classifier.embed(picture)[0], classifier.example_set.features[0])

    monkeypatch.setattr(leaving_out, "ENOUGH_TO_JUDGE", 61)
    assert Classifier.fit(examples, **options).report["backbone"] == "dinov2,blind"
