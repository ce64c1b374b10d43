"""`label` on a thread of this process, and driving its page."""

import csv
import http.client
import json
import queue
import threading
from contextlib import closing
from pathlib import Path
from types import SimpleNamespace
from urllib.parse import urlsplit

import numpy as np
from playwright.sync_api import expect

from fewshot_tf import Classifier, label
from tests.processes import wait_until

COLOURS = ("red", "green", "blue")
expect.set_options(timeout=30_000)


class Server:
    """The command, which loads its backbone only once `may_embed` is set."""

    def __init__(self, arguments, encoder_of, monkeypatch):
        self.may_embed = threading.Event()
        opened = queue.Queue()
        monkeypatch.setattr(label.webbrowser, "open", opened.put)
        monkeypatch.setattr(label, "_encoder", lambda source: self.may_embed.wait() and encoder_of(source))
        self.thread = threading.Thread(target=label.main, args=[[*map(str, arguments), "--port", "0"]])
        self.thread.start()
        wait_until(lambda: not opened.empty() or not self.thread.is_alive())
        self.opened = urlsplit(opened.get_nowait())
        self.root = self.request(self.opened.path).headers["Location"]
        self.url = f"http://{self.opened.netloc}{self.root}"

    def stop(self):
        if self.thread.is_alive():
            self.call("quit")
            self.may_embed.set()
            self.thread.join()

    def request(self, path, body=None, **headers):
        """A path that starts with a slash is outside the token's."""
        path = path if path.startswith("/") else self.root + path
        with closing(http.client.HTTPConnection(self.opened.netloc)) as connection:
            if body is None:
                connection.request("GET", path, headers=headers)
            else:
                connection.request("POST", path, json.dumps(body), headers)
            response = connection.getresponse()
            return SimpleNamespace(status=response.status, content=response.read(), headers=response.headers)

    def call(self, route, **body):
        return json.loads(self.request(f"api/{route}", body).content)

    def summary(self):
        return json.loads(self.request("api/summary").content)

    def cards(self, kind="all", of=None):
        cards = self.call("listed", list=kind, count=200, **{"class": of})["cards"]
        return {card["name"]: card for card in cards}

    def labels(self):
        return {name: card["label"] for name, card in self.cards().items() if card["label"] is not None}

    def label(self, name, *files):
        cards = self.cards()
        new = {"new": name} if name else {}
        return self.call("step", do="label", labels={cards[file]["id"]: name for file in files}, **new)

    def label_colours(self, count=4, names=COLOURS):
        for colour, name in zip(COLOURS, names, strict=True):
            self.label(name, *(f"{colour}-{number:02}.png" for number in range(count)))
        return self.settled()

    def settled(self, pictures=None):
        """The summary, once nothing is left to do."""

        def is_settled():
            now = self.summary()
            is_busy = any(
                now[work] for work in ("loading", "waiting", "fitting", "searching", "reading_names")
            )
            return pictures in (None, now["pictures"]) and not is_busy and not now["finishing"]["stage"]

        self.may_embed.set()
        wait_until(is_settled, seconds=120)
        return self.summary()

    def finish(self, copies=False):
        self.settled()
        answer = self.call("finish", copies=copies, losses=self.call("plan")["losses"])
        return answer if "error" in answer else self.settled()["finishing"]


def table_rows(path="model/labels.csv"):
    with Path(path).open(encoding="utf-8-sig", newline="") as file:
        return list(csv.DictReader(file))


def expect_table_of_saved_classifier():
    guessed = [row for row in table_rows() if row["origin"] == "guessed"]
    expected = Classifier.load("model").predict_proba([row["path"] for row in guessed]).max(axis=1)
    assert guessed
    np.testing.assert_allclose([float(row["confidence"]) for row in guessed], expected, atol=1e-3)


def settle(tab):
    busy = "#title:empty, #embedding:not([hidden]), .saving, [aria-busy=true]"
    wait_until(lambda: not tab.locator(busy).count(), seconds=120)


def press(tab, *keys):
    for key in keys:
        tab.keyboard.press(key)
        settle(tab)


def choose(tab, key, name):
    tab.keyboard.press(key)
    tab.keyboard.insert_text(name)
    press(tab, "Enter")


def at_cursor(tab):
    return tab.locator(".cursor").get_attribute("title")


def shown(tab):
    return tab.locator(".card").evaluate_all("cards => cards.map(card => card.title)")


def card(tab, name):
    return tab.locator(f'.card[title="{name}"]')


def expect_labelled(tab, count, total=60):
    expect(tab.locator("#size")).to_have_text(f"{count} of {total} labelled")


def open_finish(tab, expected):
    press(tab, "f")
    expect(tab.locator("#finish-text")).to_contain_text(expected)


def finish(tab, with_copies=False):
    open_finish(tab, "This saves")
    tab.set_checked("#finish-copies", with_copies)
    tab.click("#finish-save")
    expect(tab.locator("#finish-title")).to_have_text("Saved")
    press(tab, "Escape")
