import functools
import shutil

import pytest
from playwright.sync_api import sync_playwright

from fewshot_tf.classifier import Encoder
from tests.labelling.harness import COLOURS, Server, settle
from tests.synthetic import blotches

BROWSER_FLAGS = (
    "--disable-gpu --disable-quic --disable-background-networking --disable-component-update --disable-sync"
)
ENCODERS = {}


@pytest.fixture
def heap(tmp_path, monkeypatch):
    """Twenty pictures of each of three colours, which their names tell."""
    monkeypatch.chdir(tmp_path)
    folder = tmp_path / "heap"
    folder.mkdir()
    for colour in COLOURS:
        for number in range(20):
            blotches(colour, 100 + number).save(folder / f"{colour}-{number:02}.png")
    return folder


def shared_encoder(source):
    key = (source.name, source.framing)
    if key not in ENCODERS:
        ENCODERS[key] = Encoder.of(source)
    return ENCODERS[key]


@pytest.fixture
def start(heap, tiny_model, monkeypatch):
    """Starts `label` in this process, after stopping the one before."""
    monkeypatch.setattr("fewshot_tf.labelling.session.SECONDS_BETWEEN_SCANS", 0.1)
    servers = []

    def start_server(folder="heap", *flags, backbone="dinov2", embeds=True):
        if servers:
            servers.pop().stop()
        arguments = [folder, "--out", "model", "--backbone", tiny_model(backbone), *flags]
        servers.append(Server(arguments, shared_encoder, monkeypatch))
        if embeds:
            servers[0].settled()
        return servers[0]

    yield start_server
    for server in servers:
        server.stop()


@pytest.fixture(scope="module")
def browser():
    chromium = shutil.which("chromium")
    if not chromium:
        pytest.skip("needs chromium on PATH")
    with sync_playwright() as playwright:
        launched = playwright.chromium.launch(executable_path=chromium, args=BROWSER_FLAGS.split())
        yield launched.new_context(viewport={"width": 1100, "height": 640}, reduced_motion="reduce")


@pytest.fixture
def new_tab(browser):
    """Opens an address. Afterwards no script has failed, and nothing was asked outside that address."""
    faults = []

    def note_request(root, request):
        if not request.url.startswith(root):
            faults.append(request.url)

    def open_tab(url, waits=True):
        tab = browser.new_page()
        tab.on("pageerror", lambda error: faults.append(error))
        tab.on("request", functools.partial(note_request, url.partition("#")[0]))
        tab.goto(url)
        if waits:
            settle(tab)
        return tab

    yield open_tab
    for tab in browser.pages:
        tab.close()
    assert not faults
