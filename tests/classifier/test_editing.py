"""What a classifier can do once the photos are gone, and as a scikit-learn estimator."""

import pickle
import shutil

import numpy as np
import pytest
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GridSearchCV, cross_val_score
from sklearn.pipeline import make_pipeline

from fewshot_tf import Classifier, FewShotClassifier, UserError
from tests.synthetic import blotches

NEW = [blotches(colour, 9) for colour in ("green", "red", "blue")]
BACKBONE = "tests.outside.lab.parts:backbone"


@pytest.fixture
def classifier(colours, tiny_run, tmp_path):
    classifier = Classifier.fit(shutil.copytree(colours, tmp_path / "photos"), backbone=tiny_run)
    shutil.rmtree(tmp_path / "photos")
    return classifier


def test_arrays_have_a_row_for_each_picture_and_a_pickle_gives_the_same(classifier):
    probabilities = classifier.predict_proba(NEW)
    assert probabilities.argmax(axis=1).tolist() == [0, 1, 2]
    assert probabilities.max(axis=1) == pytest.approx(
        [answer.confidence for answer in classifier.predict(NEW)]
    )
    assert classifier.embed(NEW[0]) == pytest.approx(classifier.embed(NEW)[:1], abs=1e-4)
    assert classifier.score(NEW, ["<b>007", "=best", "=best"]) == pytest.approx(2 / 3)
    assert pickle.loads(pickle.dumps(classifier)).predict_proba(NEW) == pytest.approx(probabilities)


def test_classes_are_renamed_merged_and_removed(classifier):
    def labels():
        return [answer.label for answer in classifier.predict(NEW, unknown="off")]

    assert classifier.rename("unknown (class)", "blue") is classifier
    assert labels() == ["<b>007", "=best", "blue"]
    name = next(name for name, label in classifier.examples if label == "blue")
    assert (name, "navy") in classifier.relabel(name, "navy").examples
    assert classifier.rename("navy", "blue").rename("<b>007", "=best").classes == ["=best", "blue"]
    assert labels() == ["=best", "=best", "blue"] and len(classifier.examples) == 12
    assert len(classifier.relabel(0, None).examples) == 11
    assert classifier.add(NEW[0], "green").remove("=best").classes == ["blue", "green"]
    for mistake, message in [
        (lambda: classifier.remove("blue"), "at least two"),
        (lambda: classifier.rename("bleu", "x"), "blue"),
        (lambda: classifier.relabel("nowhere.png", "blue"), "No example is called"),
    ]:
        with pytest.raises(UserError, match=message):
            mistake()
    assert classifier.classes == ["blue", "green"]


def test_adding_an_example_again_moves_it_to_its_new_class(classifier):
    moved = blotches("red", 0)
    classifier.add(moved, "crimson")
    labels = [label for _, label in classifier.examples]
    assert (len(labels), labels.count("=best"), labels.count("crimson")) == (12, 3, 1)
    assert classifier.predict(moved).nearest_label == "crimson"
    assert len(classifier.add(moved, "crimson").examples) == 12


def test_the_estimator_refuses_a_continuous_target():
    with pytest.raises(ValueError, match="continuous"):
        FewShotClassifier(BACKBONE).fit(NEW, [0.1, 0.25, 3.7])


def test_the_estimator_works_in_scikit_learns_tools():
    pictures = [blotches(colour, seed) for colour in ("red", "blue") for seed in range(4)]
    labels = np.repeat([10, 9], 4)  # whose order as text is not their order as numbers
    estimator = FewShotClassifier(BACKBONE)
    assert cross_val_score(estimator, pictures, labels, cv=2).tolist() == [1, 1]
    search = GridSearchCV(estimator, {"head": ["prototypes", "ridge"]}, cv=2).fit(pictures, labels)
    assert search.predict(NEW[1:]).tolist() == [10, 9]
    assert search.predict_proba(NEW[1:]).argmax(axis=1).tolist() == [1, 0]
    pipeline = make_pipeline(estimator, LogisticRegression()).fit(pictures, labels)
    assert pickle.loads(pickle.dumps(pipeline)).predict(NEW[1:]).tolist() == [10, 9]
    names = pipeline[:-1].get_feature_names_out()
    assert names[0] == "fewshotclassifier0" and len(names) == pipeline[0].transform(NEW).shape[1]
