"""What the release stored opens, and answers as it did."""

import json
import tarfile
from pathlib import Path

import keras
import numpy as np
import pytest

from fewshot_tf import Classifier, load_model
from pipelines.records import Records
from tests.release import store


@pytest.fixture(autouse=True)
def stored(tmp_path, monkeypatch):
    with tarfile.open(Path(__file__).with_name("stored-0.1.0.tar.xz")) as archive:
        archive.extractall(tmp_path, filter="data")
    monkeypatch.chdir(tmp_path)


def assert_as_released(name, answers, tolerance):
    with np.load(f"{name}-answers.npz") as expected:
        assert set(answers) == set(expected)
        for key in expected:
            scale = max(1, np.abs(expected[key]).max())
            np.testing.assert_allclose(
                answers[key], expected[key], atol=tolerance * scale, rtol=0, err_msg=key
            )


@pytest.mark.parametrize("method", store.METHODS)
def test_the_parts_give_the_releases_logits_and_gradients(method):
    model = load_model(f"{method}.keras")
    np.testing.assert_equal(keras.models.load_model(f"{method}.keras").snapshot(), model.snapshot())
    # Loose enough for another processor's rounding; on the one that stored them, they agree to 1e-5.
    assert_as_released(method, store.model_answers(model), 1e-3)


def test_a_checkpoint_goes_on_as_it_would_have():
    answers = store.resumed_answers()
    assert_as_released("resumed", answers, 0.02)
    assert np.abs(answers["kernel"] - np.load("resumed-answers.npz")["kernel"]).max() < 1e-5


def test_a_classifier_is_fitted_again_from_its_features_and_learns_more():
    classifier = Classifier.load("classifier")
    assert classifier.examples == [
        (example["name"], example["label"])
        for example in json.loads(Path("classifier/classifier.json").read_text())["examples"]
    ]
    assert [
        answer.label
        for answer in classifier.predict([store.picture(kind, 9) for kind in range(3)], unknown="off")
    ] == ["0", "1", "2"]
    assert store.classifier_answers()["added"] == np.load("classifier-answers.npz")["added"].tolist()


def test_records_read_back():
    records = Records(Path("records"))
    np.testing.assert_array_equal(records.read(np.array(records.names.index("4/2.png"))), store.picture(4, 2))


def test_a_search_keeps_its_trials_and_goes_on():
    before = json.loads(Path("search/results.json").read_text())["trials"]
    assert store.tune([*store.SEARCH, "--trials=3"]) == 0
    after = json.loads(Path("search/results.json").read_text())["trials"]
    assert len(after) == 3
    assert {str(row["point"]): row["accuracy"] for row in before}.items() < {
        str(row["point"]): row["accuracy"] for row in after
    }.items()
