"""`evaluate MODEL`, `embed`, and `predict`'s sorting, cache and note."""

import json
from pathlib import Path

import numpy as np
import pytest
from sklearn import metrics

from fewshot_tf import Classifier, embed, evaluate, predict
from tests.synthetic import blotches


def save(colours):
    for seed, (name, colour) in enumerate(colours.items(), 30):
        Path(name).parent.mkdir(parents=True, exist_ok=True)
        blotches(colour, seed).save(name)


def files(folder):
    return sorted(path.relative_to(folder).as_posix() for path in Path(folder).rglob("*.png"))


def test_evaluate_gives_scikit_learns_figures_and_shows_the_mistake(fitted, run):
    save({f"test/=best/{n}.png": "red" for n in range(3)} | {"test/=best/<i>.png": "green"})
    save({"test/<b>007/1.png": "green", "test/other/1.png": "white"})
    figures = json.loads(run(evaluate, fitted, "--data", "test", "--json", "--html", "page.html").out)
    truth, predicted = [1, 1, 1, 1, 0], [1, 1, 1, 0, 0]
    assert figures["confusion"] == metrics.confusion_matrix(truth, predicted, labels=range(3)).tolist()
    assert figures["balanced_accuracy"] == 100 * metrics.balanced_accuracy_score(truth, predicted)
    assert (figures["accuracy"], figures["interval"]) == (80, [37.55, 96.38])
    assert [(row["precision"], row["recall"]) for row in figures["per_class"].values()] == [
        *((50, 100), (100, 75), (None, None))
    ]
    bins = figures["calibration"]["bins"]
    gaps = sum(row["pictures"] * abs(row["confidence"] - row["accuracy"]) for row in bins)
    assert figures["calibration"]["error"] == pytest.approx(gaps / 5, abs=0.02)
    assert "no example: 'other'" in figures["warnings"][0]
    page = Path("page.html").read_text()
    assert page.count("<figure>") == 1 and "&lt;i&gt;.png" in page and "<b>007" not in page
    text = run(evaluate, fitted, "--data", "test", "--html", "page.html").out
    assert "Accuracy: 80.0% (37.5 to 96.4), on 5 pictures" in text and "Confusion" in text


def test_evaluates_refusals(fitted, tiny_run, colours, run, refusal):
    save({"test/cat/1.png": "red", "test/dog/1.png": "red"})
    Path("mine.html").write_text("mine")
    assert "--data" in refusal(evaluate, fitted)
    assert "--way is for" in refusal(evaluate, fitted, "--data", colours, "--way", 5)
    assert "is a run" in refusal(evaluate, fitted, tiny_run, "--data", colours)
    assert "the classifier's names" in refusal(evaluate, fitted, "--data", "test")
    assert "--overwrite" in refusal(evaluate, fitted, "--data", colours, "--html", "mine.html")
    assert "need a classifier" in refusal(evaluate, tiny_run, "--html", "page.html")


def test_embed_writes_what_evaluate_reads(fitted, tiny_run, colours, run, refusal):
    run(embed, tiny_run, colours, "--out", "f.npz")
    with np.load("f.npz") as arrays:
        assert [Path(path).parent.name for path in arrays["paths"]] == arrays["labels"].tolist()
        np.testing.assert_allclose(arrays["features"], Classifier.load(fitted).embed(colours), atol=1e-5)
    episodes = ["--way", 3, "--query", 2, "--episodes", 5, "--json"]
    assert (
        json.loads(run(evaluate, "--features", "f.npz", "--head", "simpleshot", *episodes).out)["accuracy"]
        > 90
    )
    save({"heap/2.png": "red"})
    Path("heap/1.png").write_text("no picture")
    assert "1.png cannot be read" in run(embed, fitted, "heap", "--out", "f.npz").err
    with np.load("f.npz") as arrays:
        assert arrays["paths"].tolist() == ["heap/2.png"] and "labels" not in arrays
    run(embed, fitted, colours, "heap", "--out", "f.npz")
    scored = run(evaluate, "--features", "f.npz", *episodes).out
    with np.load("f.npz") as arrays:
        assert arrays["labels"][-1] == "" and json.loads(scored)["results"][0]["classes"] == 3
    np.savez("mine.npz", features=[1], paths=["a"])
    assert "--overwrite" in refusal(embed, fitted, "heap", "--out", "mine.npz")
    assert "Drop --size" in refusal(embed, fitted, "heap", "--out", "f.npz", "--size", 64)


def test_predict_sorts_copies_and_fills_the_cache(fitted, run, refusal):
    save({"a/1.png": "red", "b/1.png": "red", "b/2.png": "green"})
    for _ in range(2):  # the second time, its own copies lie among the pictures
        assert "unlike" not in run(predict, fitted, ".", "--unknown", "off", "--sort-into", "sorted").err
        assert files("sorted") == ["=best/1 (2).png", "=best/1.png", "_b_007/2.png"]
    assert Path("sorted/=best/1 (2).png").read_bytes() == Path("b/1.png").read_bytes()
    assert Classifier.load(fitted).add("b", "new").report["embedded"] == 0
    assert "Choose a new folder for --sort-into" in refusal(predict, fitted, "a", "--sort-into", ".")


def test_predict_says_when_most_pictures_are_unfamiliar(fitted, run):
    Classifier.load(fitted).remove("=best").save("model")
    save({"1.png": "red", "2.png": "red", "3.png": "blue"})
    assert "(2 of 3) are unlike the examples" in run(predict, "model", ".", "--unknown", "off").err
