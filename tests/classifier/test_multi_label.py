"""Several classes a picture, or none: the head on made-up features, then the commands on drawn pictures."""

import csv
import itertools
import json

import numpy as np
import pytest
from PIL import ImageDraw

from fewshot_tf import Classifier, UserError, evaluate, fit, predict
from fewshot_tf.classifier import ExampleSet, FitOptions, list_examples
from fewshot_tf.classifier.features.layout import Block, FeatureLayout
from fewshot_tf.classifier.head.fit import fit_head
from fewshot_tf.classifier.head.label_set_figures import label_set_figures
from tests.synthetic import blotches
from tests.tiny_models import save_tiny_model

LAYOUT = FeatureLayout([Block("output", 16)], patch_count=100, patch_width=24)
LABELS = ["", "large", "spot", "large;spot"]


def made_up(count, seed):
    """`large` shows in the block alone, and `spot` in a single patch."""
    random = np.random.default_rng(seed)
    labels = [LABELS[row % 4] for row in range(count)]
    truth = np.array([["large" in label, "spot" in label] for label in labels])
    blocks = random.normal(size=(count, 16)) + 2 * truth[:, :1] * (np.arange(16) < 8)
    patches = 0.3 * random.normal(size=(count, 100, 24))
    patches[np.arange(count)[:, None], np.arange(100), random.integers(4, size=(count, 100))] += 3
    patches[truth[:, 1], random.integers(100, size=truth[:, 1].sum())] = 3 * np.eye(24)[-1]
    return np.hstack([blocks, patches.reshape(count, -1)]).astype(np.float32), labels, truth


def fitted_head(features, labels, groups=None):
    names = list(map(str, range(len(labels))))
    examples = ExampleSet.of(labels, names, names, features, groups)
    return fit_head(examples, LAYOUT, FitOptions(multi_label=True))


def test_a_class_is_found_in_the_whole_picture_or_in_one_patch():
    head, report = fitted_head(*made_up(40, seed=0)[:2])
    features, _, truth = made_up(200, seed=1)
    decision = head.decide(features, 0.05)
    assert ((head.present(decision.probabilities) == truth).mean(axis=0) > 0.95).all()
    assert report["multi_label"]["mean_average_precision"] > 95 and decision.known.all()
    with_spot = features[truth[:, 1]]
    places = [head.patch_evidence(row, 1).argmax() for row in with_spot]
    assert places == with_spot[:, 16:].reshape(-1, 100, 24)[..., -1].argmax(axis=1).tolist()


def test_the_estimate_of_random_labels_stays_at_chance_although_each_picture_is_there_thrice():
    features, labels, _ = made_up(60, seed=0)
    labels = np.random.default_rng(0).permutation(labels)
    groups = np.arange(60).repeat(3)
    _, report = fitted_head(features.repeat(3, axis=0), labels.repeat(3), groups)
    low, high = report["multi_label"]["mean_average_precision_interval"]
    assert low < 53 < high < 75 and report["groups"] == 60


def test_the_figures_of_a_small_case():
    truth = np.array([[1, 0, 0], [1, 1, 0], [0, 0, 0], [0, 1, 0]], bool)
    probabilities = np.array([[0.9, 0.1, 0], [0.4, 0.8, 0], [0.6, 0.2, 0.9], [0.1, 0.7, 0]])
    figures = label_set_figures(truth, probabilities, np.full(3, 0.5), "abc", np.arange(4))
    assert figures["mean_average_precision"] == pytest.approx(100 * (5 / 6 + 1) / 2, abs=0.01)
    assert (figures["macro_f1"], figures["accuracy"]) == (75, 50)
    shares = [(found["precision"], found["recall"]) for found in figures["per_class"].values()]
    assert shares == [(50, 50), (100, 100), (0, None)]


@pytest.mark.parametrize(
    ("labels", "expected"),
    [
        ([["b", "a"], {"a"}, []], ["a;b", "a", ""]),
        (["b; a", "a", ""], ["a;b", "a", ""]),
        (np.array([[1, 1], [1, 0], [0, 0]]), ["0;1", "0", ""]),
        ([[3, 1], [1], 2], ["1;3", "1", "2"]),
    ],
)
def test_the_forms_of_labels(labels, expected):
    listed = list_examples([blotches("red", 0)] * 3, labels, multi_label=True)
    assert [labelled.label for labelled in listed] == expected


@pytest.fixture(scope="module")
def table(tmp_path_factory):
    """Grey pictures with a red half, a blue half, both or neither."""
    folder = tmp_path_factory.mktemp("halves")
    rows = ["path,red,blue,split"]
    for number, (seed, red, blue) in enumerate(itertools.product(range(6), (0, 1), (0, 1))):
        picture = blotches("grey", number)
        for is_there, colour, left in ((red, "red", 0), (blue, "blue", 26)):
            if is_there:
                ImageDraw.Draw(picture).rectangle((left, seed, left + 21, 34 + seed), fill=colour)
        picture.save(folder / f"{number:02}.png")
        rows.append(f"{number:02}.png,{red},{blue},{'train' if seed < 5 else 'test'}")
    (folder / "labels.csv").write_text("\n".join(rows))
    return folder / "labels.csv"


@pytest.fixture(scope="module")
def model(table, tmp_path_factory):
    folder = tmp_path_factory.mktemp("model")
    backbone = save_tiny_model("dinov2", tmp_path_factory.mktemp("backbone") / "dinov2")
    flags = ["--multi-label", "--backbone", str(backbone), "--out", str(folder)]
    assert fit.main([str(table), *flags]) == 0
    return folder


def test_a_source_that_needs_the_flag_says_so(table, tmp_path, capsys):
    assert fit.main([str(table), "--out", str(tmp_path / "model")]) == 2
    assert "fit with --multi-label" in capsys.readouterr().err


def test_predict_joins_the_classes_and_its_table_goes_back_in(model, table, tmp_path):
    pictures = [str(table.parent / f"{number}.png") for number in range(20, 24)]
    flags = ["--csv", str(tmp_path / "p.csv"), "--sort-into", str(tmp_path / "sorted")]
    assert predict.main([str(model), *pictures, *flags, "--maps", str(tmp_path / "maps")]) == 0
    expected = ["", "blue", "red", "blue;red"]
    with open(tmp_path / "p.csv") as file:
        assert [row["label"] for row in csv.DictReader(file)] == expected
    for source in (tmp_path / "p.csv", tmp_path / "sorted"):
        assert [labelled.label for labelled in list_examples(source, multi_label=True)] == sorted(expected)


def test_evaluate_gives_the_figures_of_the_test_part(model, table, tmp_path, capsys):
    assert evaluate.main([str(model), str(model), "--data", str(table), "--json"]) == 0
    assert json.loads(capsys.readouterr().out)["new"]["accuracy"] == 100
    assert (
        evaluate.main([str(model), "--data", str(table), "--json", "--html", str(tmp_path / "t.html")]) == 0
    )
    assert "Mean average precision 100.0% on 4 test pictures" in (tmp_path / "t.html").read_text()
    figures = json.loads(capsys.readouterr().out)
    assert (figures["pictures"], figures["mean_average_precision"], figures["macro_f1"]) == (4, 100, 100)
    assert figures["per_class"] == Classifier.load(model).report["test"]["per_class"]


def test_editing_keeps_a_pictures_other_classes(model, table):
    classifier = Classifier.load(model)
    both = table.parent / "23.png"
    assert classifier.rename("red", "crimson").predict(both).label == "blue;crimson"
    assert (str(both), "blue;new") in classifier.add(both, ["new", "blue"]).examples
    assert (str(both), "") in classifier.relabel(both, []).examples
    assert classifier.remove("blue").classes == ["crimson"] and len(classifier.examples) == 21
    with pytest.raises(UserError):
        classifier.remove("crimson")


def test_a_lone_class_is_learnt_from_pictures_without_it_and_needs_no_patches():
    features, _, truth = made_up(40, seed=0)
    labels = np.where(truth[:, 0], "large", "")
    examples = ExampleSet.of(labels, range(40), range(40), features[:, :16])
    head, _ = fit_head(examples, FeatureLayout(LAYOUT.blocks), FitOptions(multi_label=True))
    features, _, truth = made_up(100, seed=1)
    present = head.present(head.decide(features[:, :16], 0.05).probabilities)
    assert (present == truth[:, :1]).mean() > 0.95


def test_calibrating_counts_whole_answers(model, table):
    classifier = Classifier.load(model)
    classifier.calibrate(table, max_error=0.8)
    assert classifier.predict(table.parent / "23.png").review is False
    with pytest.raises(UserError, match="no good class"):
        classifier.calibrate(table, max_miss=0.8)
