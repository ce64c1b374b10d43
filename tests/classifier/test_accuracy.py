"""The figures that `fit` prints, and what it does with a test part."""

import shutil

import numpy as np
import pytest

from fewshot_tf import Classifier, fit
from fewshot_tf.classifier.head.accuracy import accuracy_figures, accuracy_warnings
from tests.synthetic import blotches


def judged(counts, rights):
    """The figures and warnings for the classes `ok` and `defect`, with so many right in each."""
    truth = np.arange(2).repeat(counts)
    is_right = np.concatenate([np.arange(count) < right for count, right in zip(counts, rights, strict=True)])
    figures = accuracy_figures(truth, np.where(is_right, truth, 1 - truth), ["ok", "defect"])
    return figures, " ".join(accuracy_warnings(figures, 2, "examples"))


def test_a_rare_class_that_is_always_missed_is_not_hidden():
    figures, warnings = judged([190, 3], [190, 0])
    assert (figures["accuracy"], figures["balanced_accuracy"]) == (98.45, 50)
    assert [(weak["class"], weak["taken_for"]) for weak in figures["weakest"]] == [("defect", "ok")]
    assert "mostly missed: 'defect' (0 of 3 right)" in warnings and "is no better than guessing" in warnings


def test_a_lead_within_the_interval_may_be_luck():
    assert "may be no better than guessing" in judged([10, 10], [6, 6])[1]


def test_a_good_classifier_gets_no_warning():
    figures, warnings = judged([20, 20], [19, 16])
    assert figures["balanced_accuracy"] == figures["accuracy"] == 87.5
    assert [weak["class"] for weak in figures["weakest"]] == ["defect", "ok"] and not warnings


def test_the_balanced_interval_covers_the_truth_on_unequal_classes():
    # Over many truths: with six pictures, any interval's coverage swings by several points with the truth.
    random, counts = np.random.default_rng(0), [100, 6]
    recalls = random.uniform([0.8, 0.3], 1, (1000, 2))
    low, high = np.transpose(
        [judged(counts, k)[0]["balanced_interval"] for k in random.binomial(counts, recalls)]
    )
    assert 0.93 <= np.mean((low <= 100 * recalls.mean(1)) & (100 * recalls.mean(1) <= high)) <= 0.98


@pytest.fixture
def split_photos(colours, tmp_path):
    """`colours` as train and validation, with a test part in which one picture is misfiled."""
    root = shutil.copytree(colours, tmp_path / "photos/Training").parent
    (root / "valid/unknown").mkdir(parents=True)
    (root / "Training/unknown/0.png").rename(root / "valid/unknown/0.png")
    tests = [("=best", "red"), ("=best", "red"), ("unknown", "blue"), ("<b>007", "red"), ("new", "white")]
    for seed, (label, colour) in enumerate(tests, 30):
        (root / "Testing" / label).mkdir(parents=True, exist_ok=True)
        blotches(colour, seed).save(root / "Testing" / label / f"{seed}.png")
    return root


def test_the_test_part_is_scored_and_never_learnt(split_photos, fitted, tiny_run, tmp_path, capsys):
    assert fit.main([str(split_photos), "--backbone", str(tiny_run), "--out", str(tmp_path / "model")]) == 0
    assert next((tmp_path / "model").glob("arrays*")).name == next(fitted.glob("arrays*")).name
    summary = capsys.readouterr().out
    for line in (
        "learnt from train (11) and validation (1); test (5) is never learnt",
        "Balanced accuracy: 100.0%",
        "Test accuracy: 75.0% (95% interval 30.1 to 95.4, on 4 test pictures)",
        "Balanced test accuracy: 66.7%",
        "classes that have no example: 'new'",
        "mostly missed: '<b>007' (0 of 1 right)",
        "  <b>007: 0.0% (95% interval 0.0 to 79.3, 0 of 1 right), taken for =best",
    ):
        assert line in summary


def test_add_keeps_the_test_part_out_too_and_leaves_its_copies_out_of_the_test(split_photos, fitted):
    shutil.copy(split_photos / "Training/=best/1.png", split_photos / "Testing/=best/copy.png")
    report = Classifier.load(fitted).add(split_photos).report
    assert (report["examples"], report["test"]["pictures"]) == (12, 4)
    [warning] = [warning for warning in report["warnings"] if "copy.png" in warning]
    assert "1 picture that repeats an example" in warning


def test_a_test_part_alone_is_refused(split_photos, tmp_path, refusal):
    shutil.copytree(split_photos / "Testing", tmp_path / "only/test")
    assert "never learnt" in refusal(fit, tmp_path / "only", "--out", tmp_path / "model")
