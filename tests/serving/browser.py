"""Giving a page files in Chromium."""

import contextlib
import shutil

import pytest
from playwright.sync_api import sync_playwright

from tests.conftest import BROWSER_FLAGS


@contextlib.contextmanager
def tab_at(url, width=1000):
    """Afterwards, no script has failed."""
    chromium = shutil.which("chromium")
    if not chromium:
        pytest.skip("needs chromium on PATH")
    flags = [flag for flag in BROWSER_FLAGS.split() if flag.startswith("--disable")]
    faults = []
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=chromium, args=flags)
        tab = browser.new_page(viewport={"width": width, "height": 700})
        tab.set_default_timeout(120_000)
        tab.on("pageerror", lambda error: faults.append(error))
        tab.goto(url)
        yield tab
    assert not faults


def choose(tab, name, content):
    tab.set_input_files("input[type=file]", {"name": name, "mimeType": "", "buffer": content})


def drop(tab, path):
    """As from a file manager, which only the browser's own protocol can imitate."""
    session = tab.context.new_cdp_session(tab)
    dragged = {"items": [], "files": [str(path)], "dragOperationsMask": 1}
    for step in ("dragEnter", "dragOver", "drop"):
        session.send("Input.dispatchDragEvent", {"type": step, "x": 100, "y": 150, "data": dragged})


def text_when_done(tab, selector):
    """The first such element's text, once it has stopped showing an ellipsis."""
    while True:
        text = tab.locator(selector).first.inner_text()
        if not text.endswith("…"):
            return text
        tab.wait_for_timeout(50)
