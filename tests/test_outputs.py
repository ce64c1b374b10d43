"""No command replaces a user's file without --overwrite, and each still replaces its own plain output."""

import csv
import io
import os
import shutil
import sys
from dataclasses import replace
from pathlib import Path

import pytest

from fewshot_tf import evaluate, predict, prepare, report
from fewshot_tf.classifier.prediction import Prediction
from fewshot_tf.reports.prediction_table import EarlierTable, prediction_table
from tests.synthetic import blotches

RIVALS = (("b", 0.2), ("c", 0.1), ("d", 0.05))
ANSWERS = [
    Prediction("1.jpg", "a", 0.6, True, 0.5, RIVALS, "a/7.jpg", "a"),
    Prediction("=2.jpg", "+ve", 0.5, True, 0.41237, RIVALS, "e/7.jpg", "e"),
    Prediction("3é.jpg", "unknown", 0.2, False, 0.0, RIVALS, "b/7.jpg", "b"),
    Prediction("4.jpg", error="it is damaged"),
    Prediction("5.jpg", "a", 1.0, True, 0.9, (("b", 0.0), ("c", 0.0), ("d", 0.0)), "a/7.jpg", "a"),
]


@pytest.fixture(autouse=True)
def elsewhere(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def table(tmp_path, monkeypatch):
    """Write `labels.csv`. Without a receipt, it is the first release's, or another machine's."""
    monkeypatch.setenv("FEWSHOT_TF_CACHE", str(tmp_path / "cache"))

    def write(answers=ANSWERS, receipt=True):
        with prediction_table(Path("labels.csv")) as write_one:
            for answer in answers:
                write_one(answer)
        if not receipt:
            shutil.rmtree(tmp_path / "cache")
        return Path("labels.csv")

    return write


def edited(path, labels=(), excel=False):
    with path.open(encoding="utf-8", newline="") as file:
        header, *rows = csv.reader(file)
    for number, label in dict(labels).items():
        rows[number][1] = label
    if excel:
        spelt = {"true": "TRUE", "false": "FALSE", "1.0": "1", "0.0": "0"}
        rows = [[spelt.get(cell, cell) for cell in row] for row in reversed(rows)]
    with path.open("w", encoding="utf-8-sig" if excel else "utf-8", newline="") as file:
        csv.writer(file).writerows([header, *rows])
    return path


@pytest.mark.parametrize("receipt", [True, False])
def test_a_plain_table_is_known_as_one(table, receipt):
    earlier = EarlierTable()
    assert earlier.is_as_written(table(receipt=receipt)) and not any(map(earlier.has_relabelled, ANSWERS))
    assert EarlierTable().is_as_written(edited(Path("labels.csv"), excel=True)) == receipt


@pytest.mark.parametrize("excel", [False, True])
@pytest.mark.parametrize("receipt", [True, False])
@pytest.mark.parametrize("labels", [{0: "b"}, {0: "unknown"}, {0: ""}, {2: "e"}, {3: "a"}, {4: "e"}])
def test_a_corrected_table_is_known_as_one(table, labels, receipt, excel):
    assert not EarlierTable().is_as_written(edited(table(receipt=receipt), labels, excel))


def test_a_new_class_among_few_is_a_correction(table):
    answer = replace(ANSWERS[0], runners_up=(("b", 0.4),), nearest_label="b")
    assert not EarlierTable().is_as_written(edited(table([answer, answer], receipt=False), {0: "z"}))


def test_a_correction_that_fits_its_row_is_found_by_the_receipt_or_by_the_classifier(table):
    assert not EarlierTable().is_as_written(edited(table(), {0: "e"}).rename("moved.csv"))
    earlier = EarlierTable()
    assert earlier.is_as_written(edited(table(receipt=False), {0: "e"}))
    refitted = replace(ANSWERS[0], label="e", confidence=0.9, nearest_example="new/1.jpg", nearest_label="e")
    assert earlier.has_relabelled(ANSWERS[0]) and earlier.has_relabelled(refitted)
    assert not earlier.has_relabelled(replace(ANSWERS[0], confidence=0.7))  # another classifier's


@pytest.mark.parametrize(
    ("verb", "flag", "name"),
    [
        ("predict", "--csv", "out.csv"),
        ("predict", "--html", "out.html"),
        ("evaluate", "--episodes-csv", "out.csv"),
        ("evaluate", "--pictures-csv", "out.csv"),
        ("evaluate", "--save-episodes", "out.jsonl"),
        ("prepare", "--sheet", "out.png"),
        ("prepare", "--sheet", "out.jpg"),
    ],
)
def test_every_output_follows_the_rule(fitted, colours, tiny_run, refusal, verb, flag, name):
    command, *arguments = {
        "predict": [predict, fitted, colours / "unknown/0.png"],
        "evaluate": [evaluate, tiny_run, "--episodes", 2],
        "prepare": [prepare, colours, "--size", 8],
    }[verb]
    arguments = [*map(str, arguments), flag, name]
    Path(name).symlink_to(target := Path("target"))
    if verb == "prepare":
        blotches("red", 0).save(target, "PNG")
    else:
        target.write_text("path,label\n1.jpg,cat\n")
    own = target.read_bytes()
    assert "pass --overwrite" in refusal(command, *arguments) and target.read_bytes() == own
    assert command.main([*arguments, "--overwrite"]) == 0 and (written := target.read_bytes()) != own
    assert command.main(arguments) == 0
    if verb == "prepare":
        target.write_bytes(b"")
        assert command.main(arguments) == 0
    assert target.read_bytes() == written and Path(name).is_symlink()


def test_predict_keeps_the_classifier_and_corrected_labels(fitted, colours, refusal):
    model = shutil.copytree(fitted, Path("model"))
    assert "--overwrite" in refusal(predict, model, colours, "--csv", model / "classifier.json")
    assert predict.main(["model", str(colours), "--csv", "labels.csv"]) == 0
    corrected = edited(Path("labels.csv"), {0: "pear"}).read_bytes()
    assert "changed since" in refusal(predict, model, colours, "--csv", "labels.csv")
    assert Path("labels.csv").read_bytes() == corrected


def test_a_correction_found_on_the_way_leaves_every_file_alone(fitted, colours, refusal, monkeypatch):
    monkeypatch.setattr(EarlierTable, "has_relabelled", lambda self, one: one.path.endswith("3.png"))
    assert "corrected label" in refusal(predict, fitted, colours, "--csv", "a.csv", "--html", "a.html")
    assert os.listdir() == []


def test_outputs_that_cannot_be_are_refused_before_the_work(tiny_run, refusal, monkeypatch):
    monkeypatch.delattr("fewshot_tf.evaluation.shared_episodes.SharedEpisodes")
    Path("list").write_text('{"format": 1, "data": "demo"}\n')
    assert "inputs" in refusal(evaluate, tiny_run, "--load-episodes", "list", "--save-episodes", "list")
    assert "both name" in refusal(evaluate, tiny_run, "--episodes-csv", "a", "--pictures-csv", "./a")
    assert "no writable folder" in refusal(evaluate, tiny_run, "--episodes-csv", "list/a.csv")
    assert "is a folder" in refusal(evaluate, tiny_run, "--episodes-csv", ".", "--overwrite")
    Path("thesis.html").write_text("<!doctype html><p>Mine")
    assert "thesis.html exists" in refusal(report, tiny_run, "--out", "thesis.html")
    Path("page_files").mkdir()
    blotches("red", 0).save("page_files/training.png")
    assert "training.png exists" in refusal(report, tiny_run, "--out", "page.html")


@pytest.mark.parametrize("lines", [0, 2])
def test_a_reader_that_leaves_costs_no_file(fitted, colours, monkeypatch, capsys, lines):
    class Head(io.StringIO):
        def write(self, text):
            if self.getvalue().count("\n") >= lines:
                raise BrokenPipeError
            return super().write(text)

        def fileno(self):
            return nowhere.fileno()

    with open(os.devnull, "w") as nowhere, monkeypatch.context() as patch:
        patch.setattr(sys, "stdout", Head())
        code = predict.main([str(fitted), str(colours), "--json", "--csv", "a.csv", "--html", "a.html"])
    assert code == 141 and "error" not in capsys.readouterr().err
    assert len(Path("a.csv").read_text().splitlines()) == 13 and "12 labelled" in Path("a.html").read_text()
