"""The page's server, in this process."""

import csv
import http.client
import io
import json
import threading
from contextlib import closing
from pathlib import Path
from types import SimpleNamespace

import keras
import numpy as np
import pytest
from PIL import Image

from fewshot_tf import Classifier, label
from fewshot_tf.classifier.folder import load_fitted
from fewshot_tf.labelling.app import make_app
from fewshot_tf.labelling.finishing import Finishing
from fewshot_tf.labelling.heap import Heap, HeapPicture
from fewshot_tf.labelling.heap_map import HeapMap
from fewshot_tf.labelling.heat_map import evidence
from fewshot_tf.labelling.journal import Journal
from fewshot_tf.labelling.live_fit import examples_among
from fewshot_tf.labelling.session import Session
from fewshot_tf.web.listening import listen, running
from tests.processes import wait_until
from tests.synthetic import blotches, unit

COLOURS = ("red", "green", "blue")


class Page:
    def __init__(self, port):
        self.port, self.may_embed = port, threading.Event()

    def request(self, path, body=None, **headers):
        with closing(http.client.HTTPConnection("127.0.0.1", self.port)) as connection:
            connection.request("GET" if body is None else "POST", path, body and json.dumps(body), headers)
            response = connection.getresponse()
            return SimpleNamespace(status=response.status, content=response.read(), headers=response.headers)

    def __call__(self, route, **body):
        return json.loads(
            self.request(f"/api/{route}", None if route == "summary" else body | {"_": 0}).content
        )

    def cards(self, kind="all", **more):
        return {card["name"]: card for card in self("listed", list=kind, count=200, **more)["cards"]}

    def label(self, name, *files):
        cards = self.cards()
        return self(
            "step",
            do="label",
            labels={cards[file]["id"]: name for file in files},
            **{"new": name} if name else {},
        )

    def settled(self, pictures=60):
        def is_settled():
            now = self("summary")
            is_busy = now["loading"] or now["waiting"] or now["fitting"] or now["finishing"]["stage"]
            return now["pictures"] == pictures and not is_busy

        self.may_embed.set()
        wait_until(is_settled, seconds=60)
        return self("summary")


@pytest.fixture(scope="module")
def encoder(fitted):
    return load_fitted(fitted).encoder


@pytest.fixture
def page(heap, encoder, monkeypatch):
    monkeypatch.setattr("fewshot_tf.labelling.session.SCAN_SECONDS", 0.1)
    with closing(Journal(Path("model"), heap)) as journal, listen(0) as listener:
        copies = heap / "sorted"
        session = Session(Heap(heap, copies), journal, Finishing(Path("model"), copies, False), "tiny")
        page = Page(listener.getsockname()[1])
        worker = threading.Thread(target=session.work, args=[lambda: page.may_embed.wait() and encoder])
        with running(make_app(session), listener):
            worker.start()
            yield page
            session.stop()
            page.may_embed.set()
            worker.join()


def test_labels_are_taken_before_any_picture_is_embedded_and_then_guesses_follow(page, heap):
    assert len(page("suggested", count=7)["cards"]) == 7
    for colour in COLOURS:
        page.label(colour, *(f"{colour}-0{number}.png" for number in range(4)))
    assert (page("summary")["waiting"], Path("model/labelling.jsonl").read_text().count(".png")) == (60, 12)
    assert page.settled()["accuracy"] == 100
    blotches("red", 1).save(heap / "red-new.png")
    (heap / "blue-00.png").rename("away.png")
    (heap / "broken.png").write_text("no picture")
    summary = page.settled(61)
    assert (summary["absent"], [*page.cards("unreadable")]) == (1, ["broken.png"])
    wait_until(lambda: len(page.cards("guessed", **{"class": "red"})) == 17, seconds=60)
    confidences = [card["guess"]["confidence"] for card in page.cards("guessed", **{"class": "red"}).values()]
    assert confidences == sorted(confidences)
    nearest = page("details", id=page.cards()["red-new.png"]["id"])["nearest"]
    assert [card["label"] for card in nearest[:4]] == ["red"] * 4
    Path("away.png").rename(heap / "blue-00.png")
    assert page.settled(62)["labelled"] == 12


def test_finishing_twice_keeps_the_users_files_and_its_table_goes_back_into_fit(page, heap, tiny_run):
    def finish():
        page("finish", copies=True)
        return page.settled()["finishing"]

    photos = {file: file.read_bytes() for file in heap.iterdir()}
    page.label("=red", "red-00.png", "red-01.png")
    assert "two classes" in finish()["error"]
    page.label("unknown", "green-00.png", "green-01.png")
    page.label("blue", "blue-00.png", "blue-01.png")
    page.label("", "blue-19.png")
    assert finish()["result"]["given"] == 7
    with open("model/labels.csv", encoding="utf-8", newline="") as file:
        rows = {Path(row["path"]).stem: (row["label"], row["origin"]) for row in csv.DictReader(file)}
    assert [rows[name] for name in ("red-00", "red-09", "green-00", "blue-19")] == [
        *(("'=red", "given"), ("'=red", "guessed"), ("unknown (class)", "given"), ("unknown", "given"))
    ]
    again = Classifier.fit("model/labels.csv", backbone=tiny_run)
    assert (again.classes, len(again.examples)) == (Classifier.load("model").classes, 59)
    Path("model/labels.csv").write_text("corrected")
    page.label("blue", "red-09.png")
    assert finish()["result"]["table"] == finish()["result"]["table"] == "model/labels-2.csv"
    assert Path("model/labels.csv").read_text() == "corrected"
    assert [*heap.glob("sorted/*/red-09.png")] == [heap / "sorted/blue/red-09.png"]
    assert len([*heap.glob("sorted/*/*")]) == 60 and all(f.read_bytes() == was for f, was in photos.items())


def test_a_tab_that_is_behind_changes_nothing(page):
    first = page.label("cat", "red-00.png")["summary"]["undo"]["number"]
    page("step", do="rename", to="lynx", **{"class": "cat"})
    assert "Another tab" in page("step", do="undo", number=first)["error"]
    assert (
        "no class 'cat'"
        in page("step", do="label", labels={page.cards()["red-01.png"]["id"]: "cat"})["error"]
    )
    assert [(one["name"], one["given"]) for one in page("summary")["classes"]] == [("lynx", 1)]


def test_it_serves_only_its_page_and_its_pictures_and_only_to_its_page(page, heap):
    blotches("red", 0).save("outside.png")
    own = f"/pictures/{page.cards()['red-00.png']['id']}/large"
    served = page.request(own)
    assert Image.open(io.BytesIO(served.content)).size == (48, 40)
    assert served.headers["Cross-Origin-Resource-Policy"] == "same-origin"
    assert "default-src 'self'" in page.request("/").headers["Content-Security-Policy"]
    for path in (
        "/pictures/red-00.png/large",
        "/pictures/..%2Foutside.png/large",
        "/../app.py",
        "/..%2Fapp.py",
    ):
        assert page.request(path).status == 404
    assert page.request(own, Host="photos.example").status == 403
    assert (
        page.request("/api/step", {"do": "add", "class": "x"}, Origin="https://photos.example").status == 403
    )
    for body in (
        [1],
        {"do": "label", "labels": 3},
        {"do": "add", "class": " "},
        {"do": "add", "class": "x" * 101},
    ):
        assert page.request("/api/step", body).status in (400, 409)
    assert page("summary")["classes"] == []


def test_the_commands_refusals(heap, fitted, refusal):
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
    fitted = Classifier.fit(examples, backbone=f"{__name__}:{backbone}")._fitted
    pixels = np.array(blotches("blue", 1, (32, 32)))
    pixels[:8, 24:] = (220, 20, 20)
    grid = evidence(fitted, pixels, fitted.classes.index("red"))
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
    pictures = [HeapPicture(str(n), Path(), str(n)) for n in range(10)]
    given = {str(n): "rare" if n == 4 else "common" for n in range(10)}
    assert sorted(one.name for one in examples_among(pictures, given, 3)) == ["0", "4", "9"]
