import csv
import json
import shutil

import pytest

from fewshot_tf import fit, predict
from tests.synthetic import blotches


@pytest.fixture
def printed(capsys):
    def run(command, *arguments):
        capsys.readouterr()
        assert command.main([*map(str, arguments)]) == 0
        return capsys.readouterr().out

    return run


@pytest.fixture
def new(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    blotches("red", 9).save("=1+1.png")
    (tmp_path / "broken.jpg").write_text("no picture")
    blotches("green", 9).save("<i>.png")
    return ["=1+1.png", "broken.jpg", "<i>.png"]


def test_fit_names_the_misfiled_photo_and_embeds_only_what_is_new(colours, tiny_run, tmp_path, printed):
    photos = shutil.copytree(colours, tmp_path / "photos")
    flags = [photos, "--backbone", tiny_run, "--out", tmp_path / "model"]
    assert "Estimated accuracy: 100.0% (95% interval 65.2 to 100.0" in printed(fit, *flags)
    blotches("green", 20).save(photos / "=best/misfiled.png")
    summary = printed(fit, *flags)
    assert "(1 newly embedded)" in summary and "misfiled.png: mislabelled? it looks like <b>007" in summary


def test_a_table_gives_the_same_classifier_as_folders(colours, fitted, tiny_run, tmp_path, printed):
    rows = [f"{file};{file.parent.name}" for file in sorted(colours.glob("*/*"), reverse=True)]
    (tmp_path / "labels.csv").write_text("\r\n".join(["\ufeffMy photos", "File;Class", *rows]))
    printed(fit, tmp_path / "labels.csv", "--backbone", tiny_run, "--out", tmp_path / "model")
    assert next((tmp_path / "model").glob("arrays*")).name == next(fitted.glob("arrays*")).name


def test_fits_mistakes(colours, tiny_run, tmp_path, refusal, printed):
    out = ["--out", tmp_path / "model"]
    assert "resnet18" in refusal(fit, colours, *out, "--backbone", "resnet-18")
    assert "no weights until it is trained" in refusal(fit, colours, *out, "--backbone", "conv4-64")
    assert "holds other files" in refusal(fit, colours, "--out", colours)
    assert "nowhere" in refusal(fit, tmp_path / "nowhere", *out)
    photos = shutil.copytree(colours, tmp_path / "photos")
    (photos / "unknown/cut.jpg").write_bytes(b"\xff\xd8\xff")
    assert "cut.jpg" in refusal(fit, photos, *out, "--backbone", tiny_run)
    assert not (tmp_path / "model").exists()
    report = printed(fit, photos, *out, "--backbone", tiny_run, "--skip-unreadable", "--json")
    assert json.loads(report)["examples"] == 12


def test_every_output_keeps_going_past_an_unreadable_file(fitted, new, printed):
    found = json.loads(printed(predict, fitted, *new, "--unknown", "off", "--json", "--csv", "labels.csv"))
    assert [row["label"] for row in found] == ["=best", None, "<b>007"] and found[1]["error"]
    with open("labels.csv", encoding="utf-8-sig", newline="") as file:
        rows = list(csv.DictReader(file))
    assert [(row["path"], row["label"]) for row in rows] == [
        ("'=1+1.png", "'=best"),
        ("broken.jpg", ""),
        ("<i>.png", "<b>007"),
    ]
    assert float(rows[0]["confidence"]) == pytest.approx(found[0]["confidence"], abs=1e-4)
    table = printed(predict, fitted, *new, "--unknown", "1").splitlines()
    assert [line.split()[1] for line in table] == ["label", "unknown", "unknown"]


def test_names_stay_text_in_the_gallery(fitted, new, printed, in_chromium, tmp_path):
    printed(predict, fitted, *new, "--unknown", "off", "--html", "gallery.html")
    shown = in_chromium(tmp_path / "gallery.html")
    assert shown.count("<img") == 4 and "broken.jpg" in shown
    assert ">&lt;b&gt;007" in shown and ">&lt;i&gt;.png<" in shown


def test_predicts_mistakes(fitted, tiny_run, new, refusal):
    assert "absent.jpg" in refusal(predict, fitted, "absent.jpg")
    assert "is a run" in refusal(predict, tiny_run, *new)
    assert "from 0 to 1" in refusal(predict, fitted, *new, "--unknown", "5")
    assert "will not do" in refusal(predict, fitted, *new, "--csv", new[0])
    assert "No picture could be read" in refusal(predict, fitted, "broken.jpg", "--csv", "labels.csv")
