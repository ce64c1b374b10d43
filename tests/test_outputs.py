"""No command replaces a user's file without --overwrite, and each still replaces its own plain output."""

import io
import os
import shutil
import sys
from pathlib import Path

import pytest

from fewshot_tf import evaluate, predict, prepare, report
from tests.synthetic import blotches


@pytest.fixture(autouse=True)
def elsewhere(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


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
    target = Path("target")
    Path(name).symlink_to(target)
    if verb == "prepare":
        blotches("red", 0).save(target, "PNG")
    else:
        target.write_text("path,label\n1.jpg,cat\n")
    users = target.read_bytes()
    assert "pass --overwrite" in refusal(command, *arguments) and target.read_bytes() == users
    assert command.main([*arguments, "--overwrite"]) == 0
    written = target.read_bytes()
    assert written != users
    assert command.main(arguments) == 0
    if verb == "prepare":
        target.write_bytes(b"")
        assert command.main(arguments) == 0
    assert target.read_bytes() == written and Path(name).is_symlink()


def test_predict_keeps_the_classifier_and_corrected_labels(fitted, colours, refusal):
    model = shutil.copytree(fitted, Path("model"))
    assert "--overwrite" in refusal(predict, model, colours, "--csv", model / "classifier.json")
    assert predict.main(["model", str(colours), "--csv", "labels.csv"]) == 0
    corrected = Path("labels.csv").read_bytes().replace(b".png,", b".png,not ", 1)
    Path("labels.csv").write_bytes(corrected)
    assert "changed since" in refusal(predict, model, colours, "--csv", "labels.csv")
    assert Path("labels.csv").read_bytes() == corrected


def test_outputs_that_cannot_be_are_refused_before_the_work(tiny_run, refusal, monkeypatch):
    monkeypatch.delattr("fewshot_tf.evaluation.shared_episodes.SharedEpisodes")
    Path("list").write_text('{"format": 1, "data": "demo"}\n')
    assert "inputs" in refusal(evaluate, tiny_run, "--load-episodes", "list", "--save-episodes", "list")
    assert "both name" in refusal(evaluate, tiny_run, "--episodes-csv", "a", "--pictures-csv", "./a")
    assert "list is a file" in refusal(evaluate, tiny_run, "--episodes-csv", "list/a.csv")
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
