"""What release dd210de stored in its new formats opens, and answers as it did."""

import json
import pickle
import shutil
import tarfile
from pathlib import Path

import pytest

from fewshot_tf import Classifier, evaluate, load_model, predict
from fewshot_tf.classifier import example_pictures
from tests.release import store_dd210de as store
from tests.release.store import picture
from tests.release.test_stored import assert_as_released


@pytest.fixture(autouse=True)
def stored(tmp_path, monkeypatch):
    with tarfile.open(Path(__file__).with_name("stored-dd210de.tar.xz")) as archive:
        archive.extractall(tmp_path, filter="data")
    monkeypatch.chdir(tmp_path)


@pytest.mark.parametrize("name", store.CLASSIFIERS)
def test_a_classifier_answers_as_it_did_and_again_when_saved_anew(name):
    classifier = Classifier.load(name)
    assert_as_released(name, store.classifier_answers(classifier, name), 1e-3)
    classifier.save(name)
    assert json.loads(Path(name, "classifier.json").read_text())["format"] > 2
    assert_as_released(name, store.classifier_answers(Classifier.load(name), name), 1e-3)


def test_a_pickled_classifier_opens():
    assert_as_released(
        "deep", store.classifier_answers(pickle.loads(Path("deep.pickle").read_bytes()), "deep"), 1e-3
    )


def test_a_classifier_learns_more_and_its_thumbnails_outlast_the_photos(monkeypatch, tmp_path):
    monkeypatch.setenv("FEWSHOT_TF_CACHE", str(tmp_path / "cache"))
    shutil.rmtree("photos")
    classifier = Classifier.load("feat").add([picture(3, number) for number in range(4)], "fig")
    assert classifier.predict(picture(3, 9), unknown="off").label == "fig"
    assert [bool(example.thumbnail) for example in example_pictures(classifier)] == [True] * 19


@pytest.mark.parametrize(("file", "answers"), [("parts.keras", "parts"), ("melr.keras", "melr-model")])
def test_a_model_gives_the_same_logits(file, answers):
    assert_as_released(answers, store.model_answers(load_model(file)), 1e-3)


def test_a_feature_file_is_evaluated(capsys):
    flags = "--features features.npz --head prototypes --way 3 --query 2 --episodes 10 --json"
    assert evaluate.main(flags.split()) == 0
    assert json.loads(capsys.readouterr().out)["accuracy"] > 90


def test_a_folder_of_sorted_copies_is_sorted_into_again():
    copies = sorted(Path("sorted").glob("*/*.png"))
    assert predict.main(["melr", "photos", "--sort-into", "sorted", "--unknown", "off"]) == 0
    assert sorted(Path("sorted").glob("*/*.png")) == copies and len(copies) == 15
