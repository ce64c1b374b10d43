import json
import shutil

import numpy as np
import pytest

from fewshot_tf import Classifier, UserError
from tests.synthetic import blotches, encoded

NEW = [blotches(colour, 9) for colour in ("green", "red", "blue")]
CLASSES = ["<b>007", "=best", "unknown (class)"]


@pytest.fixture(scope="module")
def classifier(fitted):
    return Classifier.load(fitted)


def test_it_labels_new_pictures(classifier):
    found = classifier.predict(NEW, unknown="off")
    assert (
        [answer.label for answer in found]
        == [answer.nearest_label for answer in found]
        == classifier.classes
        == CLASSES
    )
    for answer in found:
        assert answer.confidence + sum(share for _, share in answer.runners_up) == pytest.approx(1, abs=1e-5)


def test_a_users_class_named_unknown_is_not_the_unknown(classifier):
    assert classifier.predict(NEW[2], unknown=1).label == "unknown"
    assert classifier.predict(NEW[2], unknown=0).label == "unknown (class)"


def test_every_way_of_giving_a_picture_agrees(classifier, tmp_path):
    file = tmp_path / "p.png"
    NEW[0].save(file)
    array = np.asarray(NEW[0])
    ways = [file, str(file), NEW[0], array, array / 255, encoded(NEW[0])]
    found = [*map(classifier.predict, ways), *classifier.predict(tmp_path), *classifier.predict(array[None])]
    assert np.ptp([answer.familiarity for answer in found]) < 1e-5 and len(found) == 8


def test_a_picture_does_not_depend_on_its_batch(classifier):
    alone, together = classifier.predict(NEW[0]), classifier.predict(NEW * 7)[18]
    assert alone.familiarity == pytest.approx(together.familiarity, abs=1e-4)


def test_an_unreadable_picture_keeps_its_place_or_alone_raises(classifier):
    assert [bool(answer.error) for answer in classifier.predict([NEW[0], b"text", NEW[1]])] == [
        False,
        True,
        False,
    ]
    with pytest.raises(UserError, match="cannot be read"):
        classifier.predict(b"text")
    with pytest.raises(UserError, match="shape"):
        classifier.predict(np.zeros((3, 40, 40)))


def test_adding_to_a_moved_classifier_equals_fitting_afresh(fitted, colours, tiny_run, tmp_path):
    yellow = [blotches("yellow", seed) for seed in range(3)]
    grown = Classifier.load(shutil.copytree(fitted, tmp_path / "moved")).add(yellow, "yellow")
    assert grown.report["embedded"] == 3
    afresh = Classifier.fit(
        {folder.name: folder for folder in colours.iterdir()} | {"yellow": yellow}, backbone=tiny_run
    )
    assert afresh.report["embedded"] == 0
    grown.save(tmp_path / "moved")
    pictures = [*NEW, blotches("yellow", 9)]
    found = Classifier.load(tmp_path / "moved").predict(pictures, unknown="off")
    assert [answer.label for answer in found] == [*CLASSES, "yellow"]
    assert [answer.confidence for answer in found] == pytest.approx(
        [answer.confidence for answer in afresh.predict(pictures)]
    )
    assert len(list((tmp_path / "moved").glob("arrays-*"))) == 1


def test_a_save_that_fails_leaves_the_earlier_classifier(fitted, tmp_path, monkeypatch):
    def full_disk(*_):
        raise UserError("No space left.")

    grown = Classifier.load(shutil.copytree(fitted, tmp_path / "c")).add(blotches("white", 0), "white")
    monkeypatch.setattr("fewshot_tf.classifier.storage.write_json", full_disk)
    with pytest.raises(UserError):
        grown.save(tmp_path / "c")
    assert Classifier.load(tmp_path / "c").classes == CLASSES


def test_a_damaged_or_newer_classifier_is_refused(fitted, tmp_path):
    folder = shutil.copytree(fitted, tmp_path / "c")
    (arrays,) = folder.glob("arrays-*")
    arrays.write_bytes(arrays.read_bytes()[:-4] + b"oops")
    with pytest.raises(UserError, match="damaged"):
        Classifier.load(folder)
    (folder / "classifier.json").write_text(json.dumps({"format": 99}))
    with pytest.raises(UserError, match="99"):
        Classifier.load(folder)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ((NEW,), "no labels"),
        ((NEW, ["a", "b"]), "3 pictures and 2 labels"),
        ((NEW, "a"), "at least two classes"),
        (({"a": NEW, "b": []},), "no pictures for 'b'"),
        ((NEW * 4000, range(12_000)), "limits"),
    ],
)
def test_mistakes(arguments, message):
    with pytest.raises(UserError, match=message):
        Classifier.fit(*arguments)
