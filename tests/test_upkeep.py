"""`calibrate`, `add`, `evaluate OLD NEW`, the test of one class, and their pages."""

import csv
import json
import pickle
import shutil
from pathlib import Path

import numpy as np
import pytest
from playwright.sync_api import sync_playwright
from sklearn.metrics import roc_auc_score

from fewshot_tf import Classifier, UserError, add, calibrate, evaluate, predict
from tests.conftest import BROWSER_FLAGS
from tests.synthetic import blotches

CLASSES = {"=best": "red", "<b>007": "green", "unknown": "blue"}
# The words that lie on more than one line. A word may part after a hyphen or a slash.
BROKEN_WORDS = """() => {
  const broken = [], texts = document.createTreeWalker(document.body, NodeFilter.SHOW_TEXT);
  while (texts.nextNode()) {
    for (const word of texts.currentNode.data.matchAll(/[\\w.]+/g)) {
      const range = new Range();
      range.setStart(texts.currentNode, word.index);
      range.setEnd(texts.currentNode, word.index + word[0].length);
      if (range.getClientRects().length > 1) broken.push(word[0]);
    }
  }
  return broken;
}"""


@pytest.fixture
def model(fitted, run):
    return shutil.copytree(fitted, Path("model"))


def save(folder, colour, seeds):
    Path(folder).mkdir(parents=True, exist_ok=True)
    for seed in seeds:
        blotches(colour, seed).save(f"{folder}/{seed}.png")


def save_classes(folder, count):
    for number, (name, colour) in enumerate(CLASSES.items(), 1):
        save(f"{folder}/{name}", colour, range(100 * number, 100 * number + count))


def test_calibrating_marks_answers_for_review_until_the_classifier_changes(model, colours, run, refusal):
    save_classes("labelled", 8)
    assert "review" not in run(predict, model, "labelled", "--json").out
    assert "more like them" in refusal(calibrate, model, "--data", "labelled", "--max-error", "1%")
    assert "such as 0.05" in refusal(calibrate, model, "--data", "labelled", "--max-error", 5)
    assert "has learnt" in refusal(calibrate, model, "--data", colours, "--max-error", 0.3)
    assert "--good" in refusal(calibrate, model, "--data", "labelled", "--max-miss", 0.3)

    figures = json.loads(run(calibrate, model, "--data", "labelled", "--max-error", 0.3, "--json").out)
    save("new", "white", [1])
    answers = json.loads(run(predict, model, "labelled", "new", "--json", "--csv", "out.csv").out)
    reviews = [answer["review"] for answer in answers]
    assert reviews[-1] is True and reviews.count(False) == figures["of"] >= 9
    with open("out.csv", newline="") as file:
        assert [row["review"] for row in csv.DictReader(file)] == [str(cell).lower() for cell in reviews]
    assert pickle.loads(pickle.dumps(Classifier.load(model))).predict("new/1.png").review is True
    assert f"accepted: 0 of {figures['of']}" in run(evaluate, model, "--data", "labelled").out

    assert "nothing has changed" in run(add, model, colours).err and Classifier.load(model).review_rule
    assert run(add, model, "new", "--label", "snow").err.count("Calibrate it again") == 1
    assert "review" not in run(predict, model, "new", "--json").out
    run(add, model, "--undo")
    assert Classifier.load(model).review_rule.bound == 0.3


def test_saving_over_a_calibrated_classifier_says_what_is_dropped(model, fitted, caplog):
    save_classes("labelled", 8)
    classifier = Classifier.load(model)
    classifier.calibrate("labelled", max_miss=0.3, good="=best")
    classifier.save(model)
    accepted = {answer.label for answer in classifier.predict("labelled") if not answer.review}
    assert accepted == {"=best"} and "Calibrate" not in caplog.text
    Classifier.load(fitted).save(model)
    assert "Calibrate it again" in caplog.text


def test_add_keeps_the_version_before_and_evaluate_pairs_the_two(model, colours, run, refusal):
    assert "no version before" in refusal(add, model, "--undo")
    save("new", "white", range(40, 44))
    assert "--label" in refusal(add, model, "new")
    before = Classifier.load(model)
    assert "New examples: 4. Corrected labels: 0" in run(add, model, "new", "--label", "snow").err
    assert Classifier.load(model / "previous").examples == before.examples
    assert next(model.glob("model-*")).samefile(next(model.glob("previous/model-*")))

    save_classes("test", 2)
    save("test/snow", "white", [40, *range(50, 58)])
    figures = json.loads(run(evaluate, model / "previous", model, "--data", "test", "--json").out)
    assert (figures["pictures"], figures["fixed"], figures["broken"]) == (14, 8, 0)
    # Bonett and Price: 8/16 ± 1.96 × sqrt((10/16 - 1/4) / 16).
    assert figures["difference"] == {"points": 57.14, "interval": [19.99, 80.01], "clear": True}
    assert {(change["new"], change["outcome"]) for change in figures["changed"]} == {("snow", "fixed")}
    text = run(evaluate, model, model / "previous", "--data", "test", "--html", "page.html").out
    assert "The new one is worse: -57.1" in text and Path("page.html").read_text().count("<figure>") == 8

    Path("corrections.csv").write_text("path,label\nnew/40.png,=best\n")
    assert "Corrected labels: 1" in run(add, model, "corrections.csv").err
    for label in ("snow", "=best"):
        run(add, model, "--undo")
        assert dict(Classifier.load(model).examples)["new/40.png"] == label


def test_a_failed_add_costs_neither_version(model, run, refusal, monkeypatch):
    def save_but_not_there(classifier, path, overwrite=False, save=Classifier.save):
        if path == model:
            raise UserError("The disk is full.")
        save(classifier, path, overwrite)

    save("new", "white", [40, 41])
    run(add, model, "new/40.png", "--label", "snow")
    monkeypatch.setattr(Classifier, "save", save_but_not_there)
    assert "full" in refusal(add, model, "new", "--label", "snow") and "full" in refusal(add, model, "--undo")
    assert [len(Classifier.load(folder).examples) for folder in (model, model / "previous")] == [13, 12]


@pytest.fixture
def inspector(tiny_run, run):
    save("parts/train/good", "red", range(10))
    save("parts/test/good", "red", range(20, 26))
    save("parts/test/mould", "green", range(30, 33))
    save("parts/test/hairline", "red", range(40, 44))
    classifier = Classifier.fit("parts", backbone=tiny_run)
    classifier.save("inspector")
    return classifier


def test_one_class_is_tested_by_what_it_catches(inspector, run):
    answers = inspector.predict("parts/test")
    is_defect = np.array(["good" not in answer.path for answer in answers])
    alarms = np.array([not answer.known for answer in answers])
    strangeness = [-answer.familiarity for answer in answers]
    figures = json.loads(run(evaluate, "inspector", "--data", "parts", "--json").out)
    assert figures["auroc"] == pytest.approx(100 * roc_auc_score(is_defect, strangeness), abs=0.01)
    assert figures["caught"] == pytest.approx(100 * alarms[is_defect].mean(), abs=0.01)
    assert figures["false_alarms"] == pytest.approx(100 * alarms[~is_defect].mean(), abs=0.01)
    mould = figures["kinds"]["mould"]
    assert mould["auroc"] == mould["caught_at"]["5"] == 100 and mould["auroc_interval"][0] < 70
    assert figures["curve"][-1] == {"false_alarms": 100, "caught": 100} and "accuracy" not in figures
    assert inspector.report["test"]["auroc"] == figures["auroc"]
    text = run(evaluate, "inspector", "--data", "parts").out
    assert "Defects caught" in text and "ccuracy" not in text and "guessing" not in text
    shutil.rmtree("parts/test/mould")
    shutil.rmtree("parts/test/hairline")
    assert "AUROC" not in run(evaluate, "inspector", "--data", "parts", "--html", "page.html").out


def test_the_pages_keep_their_words_whole_on_a_phone(model, inspector, run):
    chromium = shutil.which("chromium")
    if not chromium:
        pytest.skip("needs chromium on PATH")
    Classifier.load(model).rename("=best", "Wassermelonensorbet").save("renamed")
    save("test/Wassermelonensorbet", "green", [60])
    save_classes("test", 2)
    run(evaluate, "renamed", "--data", "test", "--html", "mistakes.html")
    run(evaluate, model, "renamed", "--data", "test", "--html", "comparison.html")
    run(evaluate, "inspector", "--data", "parts", "--html", "inspection.html")
    run(predict, "renamed", "test", "--html", "gallery.html")
    flags = [flag for flag in BROWSER_FLAGS.split() if flag not in ("--headless", "--dump-dom")]
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=chromium, args=flags)
        tab = browser.new_page(viewport={"width": 360, "height": 640})
        for name in ("mistakes", "comparison", "inspection", "gallery"):
            tab.goto(Path(f"{name}.html").absolute().as_uri())
            assert tab.locator("figure").count() and tab.evaluate(BROKEN_WORDS) == [], name
            assert tab.evaluate("document.documentElement.scrollWidth") <= 360, name
