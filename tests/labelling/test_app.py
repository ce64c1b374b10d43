"""The page's server, in this process."""

import io
import json
import stat
import sys
from pathlib import Path
from subprocess import PIPE, Popen
from urllib.request import ProxyHandler, build_opener

import keras
import numpy as np
import pytest
from PIL import Image

from fewshot_tf import Classifier, label
from fewshot_tf.classifier import evidence_map
from fewshot_tf.labelling.heap import Heap, HeapPicture
from fewshot_tf.labelling.heap_map import HeapMap
from fewshot_tf.labelling.labels import ACCEPTED, Label
from fewshot_tf.labelling.lesson import examples_among
from fewshot_tf.web.listening import listen
from pipelines.storage import cache_folder
from tests.labelling.harness import COLOURS, expect_table_of_saved_classifier, table_rows
from tests.processes import wait_until
from tests.synthetic import blotches, unit


def test_labels_are_taken_before_any_picture_is_embedded_and_then_guesses_follow(start, heap):
    server = start(embeds=False)
    assert len(server.call("listed", list="suggested", count=7)["cards"]) == 7
    for colour in COLOURS:
        server.label(colour, *(f"{colour}-0{number}.png" for number in range(4)))
    assert server.summary()["waiting"] == 60
    assert Path("model/labelling.jsonl").read_text().count('"red"') == 4
    assert server.settled()["accuracy"] == 100
    blotches("red", 1).save(heap / "red-new.png")
    (heap / "blue-00.png").rename("away.png")
    (heap / "broken.png").write_text("no picture")
    wait_until(lambda: server.cards("unreadable"))
    assert (server.settled(61)["absent"], [*server.cards("unreadable")]) == (1, ["broken.png"])
    guessed = server.cards("guessed", of="red")
    confidences = [card["guess"]["confidence"] for card in guessed.values()]
    assert confidences == sorted(confidences)
    assert len(guessed) + sum(name.startswith("red") for name in server.cards("unfamiliar")) == 17
    nearest = server.call("details", id=server.cards()["red-new.png"]["id"])["nearest"]
    assert [card["label"] for card in nearest[:4]] == ["red"] * 4
    Path("away.png").rename(heap / "blue-00.png")
    assert server.settled(62)["labelled"] == 12


def test_a_slow_folder_joins_bit_by_bit_and_is_not_read_again(heap):
    slow = Heap(heap, scan_seconds=0)
    assert (len(slow.pictures), slow.unread) == (1, 59)
    while slow.unread:
        assert slow.scan()
    assert [picture.name for picture in slow.pictures.values()] == slow.names and not slow.scan()
    assert Heap(heap, scan_seconds=0).unread == 0


def test_finishing_twice_keeps_the_users_files_and_its_table_goes_back_into_fit(start, heap, tiny_model):
    photos = {file: file.read_bytes() for file in heap.iterdir()}
    server = start("heap", "--sort-into", "heap/sorted")
    server.label("=red", "red-00.png", "red-01.png")
    assert "two classes" in server.finish()["error"]
    server.label("unknown", "green-00.png", "green-01.png")
    server.label("blue", "blue-00.png", "blue-01.png")
    server.label("", "blue-19.png")
    assert server.finish(copies=True)["result"]["given"] == 7
    rows = {Path(row["path"]).stem: (row["label"], row["origin"]) for row in table_rows()}
    assert rows["red-00"] == ("'=red", "given") and rows["red-09"] == ("'=red", "guessed")
    assert rows["green-00"] == ("unknown (class)", "given") and rows["blue-19"] == ("unknown", "given")
    again = Classifier.fit("model/labels.csv", backbone=tiny_model("dinov2"))
    assert again.classes == Classifier.load("model").classes
    Path("model/labels.csv").write_text("corrected")
    server.label("blue", "red-09.png")
    for _ in range(2):
        assert server.finish(copies=True)["result"]["table"] == "model/labels-2.csv"
    assert Path("model/labels.csv").read_text() == "corrected"
    assert [*heap.glob("sorted/*/red-09.png")] == [heap / "sorted/blue/red-09.png"]
    assert len([*heap.glob("sorted/*/*")]) == 60 == server.summary()["pictures"]
    assert all(file.read_bytes() == content for file, content in photos.items())
    server.label(None, "red-09.png")
    assert "Read what would be lost" in server.call("finish")["error"]


def test_the_table_has_the_guesses_of_a_classifier_that_left_out_a_backbone(start, tiny_model, monkeypatch):
    # Random weights cannot be relied on to leave one idle, so the verdicts are given.
    monkeypatch.setattr("fewshot_tf.classifier.fitting.idle_backbone", lambda *_: "dinov2")
    monkeypatch.setattr("fewshot_tf.classifier.fitting.is_as_good", lambda *_: True)
    server = start("heap", "--backbone", f"{tiny_model('dinov2')},{tiny_model('siglip')}")
    server.label_colours()
    assert server.finish()["result"]
    assert Classifier.load("model").report["backbone"] == "siglip"
    expect_table_of_saved_classifier()


def test_a_tab_that_is_behind_changes_nothing(start):
    server = start(embeds=False)
    first = server.label("cat", "red-00.png")["summary"]["undo"]["number"]
    server.call("step", do="rename", to="lynx", **{"class": "cat"})
    assert "Another tab" in server.call("step", do="undo", number=first)["error"]
    ids = [server.cards()[name]["id"] for name in ("red-00.png", "red-01.png")]
    assert "no class 'cat'" in server.call("step", do="label", labels={ids[1]: "cat"})["error"]
    server.call("step", do="label", labels=dict.fromkeys(ids, "dog"), new="dog", origin="accepted")
    assert server.labels() == {"red-00.png": "lynx", "red-01.png": "dog"}


def test_it_serves_only_its_page_and_its_pictures_and_only_to_its_page(start):
    server = start(embeds=False)
    blotches("red", 0).save("outside.png")
    picture = f"pictures/{server.cards()['red-00.png']['id']}/large"
    served = server.request(picture)
    assert Image.open(io.BytesIO(served.content)).size == (48, 40)
    assert served.headers["Cross-Origin-Resource-Policy"] == "same-origin"
    assert "default-src 'self'" in server.request("").headers["Content-Security-Policy"]
    for path in ("pictures/red-00.png/large", "pictures/..%2Foutside.png/large", "../app.py", "..%2Fapp.py"):
        assert server.request(path).status == 404
    assert server.request(picture, Host="photos.example").status == 403
    adding = {"do": "add", "class": "x"}
    assert server.request("api/step", adding, Origin="https://photos.example").status == 403
    for body in ([1], {"do": "label", "labels": 3}, adding | {"class": " "}, adding | {"class": "x" * 101}):
        assert server.request("api/step", body).status in (400, 409)

    # Without the token, nothing. The address that the browser was given has been used up.
    for path in ("/", f"/{picture}", "/api/summary", f"{server.root[:-2]}x/{picture}", server.opened.path):
        assert server.request(path).status == 403
    assert server.request("/api/step", adding).status == 403
    assert server.summary()["classes"] == []
    assert {stat.S_IMODE(file.stat().st_mode) for file in cache_folder("tokens").iterdir()} == {0o600}
    assert start(embeds=False).root == server.root != start("heap", "--out", "other", embeds=False).root


def has_guessed_all(url):
    summary = json.load(build_opener(ProxyHandler({})).open(f"{url}/api/summary"))
    return summary["guessing"] and not summary["waiting"]


def test_a_second_start_embeds_and_guesses_without_tensorflow(start, tiny_model):
    server = start()
    server.label_colours()
    server.stop()
    blotches("white", 0).save("heap/new.png")
    command = [sys.executable, "-X", "importtime", "-m", "fewshot_tf", "label", "heap", "--out", "model"]
    command += ["--backbone", tiny_model("dinov2"), "--port", "0", "--no-browser"]
    with open("imports", "w") as imports, Popen(command, stdout=PIPE, stderr=imports, text=True) as process:
        try:
            url = process.stdout.readline().strip()
            wait_until(lambda: has_guessed_all(url), process)
        finally:
            process.kill()
    imported = Path("imports").read_text()
    assert "onnxruntime" in imported and "tensorflow" not in imported


def test_the_commands_refusals(heap, refusal):
    fitted = Path("fitted")
    fitted.mkdir()
    for name in ("classifier.json", ".lock"):
        (fitted / name).write_text("{}")
    assert "holds other files" in refusal(label, heap, "--out", heap)
    assert "--overwrite" in refusal(label, heap, "--out", fitted)
    assert "Choose a new folder for --sort-into" in refusal(label, heap, "--out", "m", "--sort-into", ".")
    with listen(0) as taken:
        assert "another --port" in refusal(label, heap, "--out", "m", "--port", taken.getsockname()[1])
    assert not Path("m").exists()


def with_places():
    return keras.Sequential([keras.Input((32, 32, 3)), keras.layers.AveragePooling2D(4)])


def without_places():
    return keras.Sequential([with_places(), keras.layers.GlobalAveragePooling2D()])


@pytest.mark.parametrize("backbone", ["with_places", "without_places"])
def test_the_heat_is_where_the_class_shows(backbone):
    examples = {colour: blotches(colour, 0) for colour in COLOURS}
    fitted = Classifier.fit(examples, backbone=f"{__name__}:{backbone}")
    pixels = np.array(blotches("blue", 1, (32, 32)))
    pixels[:8, 24:] = (220, 20, 20)
    grid = evidence_map(fitted, pixels, fitted.classes.index("red"))
    assert [4 * place // len(grid) for place in np.unravel_index(grid.argmax(), grid.shape)] == [0, 3]


@pytest.mark.parametrize("count", [1, 3, 60])
def test_the_map_keeps_like_pictures_together(count, monkeypatch):
    monkeypatch.setattr("fewshot_tf.labelling.heap_map.LANDMARKS", 30)
    rng, groups = np.random.default_rng(0), np.arange(count) % 3
    rows = unit(np.eye(16)[groups] + 0.1 * rng.normal(size=(count, 16)))
    points = np.array(
        HeapMap().places([HeapPicture(str(n), Path(), "", direction=r) for n, r in enumerate(rows)])
    )
    centres = np.array([points[groups == group].mean(axis=0) for group in np.unique(groups)])
    assert np.linalg.norm(points[:, None] - centres, axis=2).argmin(axis=1).tolist() == groups.tolist()
    assert points.min() >= 0 and points.max() <= 1


def test_past_the_limit_each_class_keeps_its_first_and_last_labels():
    pictures = [HeapPicture(str(n), Path(), str(n), content=str(n)) for n in range(12)]
    given = {str(n): Label("rare" if n == 4 else "common", step=n) for n in range(10)}
    assert sorted(picture.name for picture in examples_among(pictures, given, 3)) == ["0", "4", "9"]
    given |= {str(n): Label("common", ACCEPTED, n) for n in (10, 11)}
    assert "11" not in [picture.name for picture in examples_among(pictures, given, 11)]
