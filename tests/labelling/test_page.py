"""The command in a process of its own, and its page in Chromium."""

import shutil
from pathlib import Path

import pytest
from playwright.sync_api import expect, sync_playwright

from fewshot_tf import predict
from fewshot_tf.web.listening import listen
from tests.forks import forking
from tests.processes import finished, wait_until
from tests.synthetic import blotches

FLAGS = (
    "--disable-gpu --disable-quic --disable-background-networking --disable-component-update --disable-sync"
)
MARKUP = "<img src=x onerror=alert(1)>"
NAMES = {"red": "red", "green": "green", "blue": MARKUP}
expect.set_options(timeout=120_000)


@pytest.fixture
def new_tab():
    """Opens an address. Afterwards no script has failed, and nothing was asked of another server."""
    if not (chromium := shutil.which("chromium")):
        pytest.skip("needs chromium on PATH")
    faults = []
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=chromium, args=FLAGS.split())

        def open_tab(url):
            tab = browser.new_page(viewport={"width": 1100, "height": 640})
            tab.on("pageerror", lambda error: faults.append(error))
            tab.on(
                "request",
                lambda request: request.url.startswith(url.partition("#")[0]) or faults.append(request.url),
            )
            tab.goto(url)
            return tab

        yield open_tab
    assert not faults


@pytest.fixture
def serve(heap, tiny_run):
    """Starts the command, always on the same port."""
    with listen(0) as free:
        port = free.getsockname()[1]
    with forking() as start:

        def serve():
            flags = ["--out", heap.parent / "model", "--backbone", tiny_run, "--port", port, "--no-browser"]
            process = start("fewshot_tf.label", heap, *flags)
            wait_until(lambda: process.communicate(0)[0].endswith("\n"), process)
            return process, process.communicate(0)[0].strip()

        yield serve


def settle(tab):
    expect(tab.locator("#embedding")).to_be_hidden()
    expect(tab.locator(".saving, [aria-busy=true]")).to_have_count(0)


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


def expect_labelled(tab, count, total=60):
    expect(tab.locator("#size")).to_have_text(f"{count} of {total} labelled")


def test_by_keyboard_from_a_heap_through_a_slip_and_a_kill_to_a_classifier(heap, serve, new_tab, capsys):
    server, url = serve()
    tab = new_tab(url)
    expect_labelled(tab, 0)
    press(tab, "r")
    for _ in range(18):
        choose(tab, "l", NAMES[at_cursor(tab).partition("-")[0]])
    expect(tab.locator("#accuracy")).to_have_text("100%")
    expect(tab.locator("#classes .name", has_text=MARKUP)).to_be_visible()

    # A slip is doubted, shown with its reasons, and corrected.
    choose(tab, "c", "red")
    slip = at_cursor(tab)
    choose(tab, "l", "green")
    press(tab, "d")
    expect(tab.locator(".cursor .flag")).to_have_text("Looks like red")
    assert at_cursor(tab) == slip
    doubtful_with_slip = tab.locator("#views a", has_text="Doubtful").text_content()
    press(tab, "v")
    expect(tab.locator("#viewer-heat figcaption")).to_contain_text("The lit parts speak for")
    expect(tab.locator("#viewer-nearest figcaption").first).to_have_text("red")
    press(tab, "Enter", "Escape")
    expect(tab.locator(f'.card[title="{slip}"] .caption')).to_have_text("red")

    # What is pressed while the server is dead is not shown as done.
    choose(tab, "c", "green")
    server.kill()
    server.wait()
    expect(tab.locator("#offline")).to_be_visible()
    tab.keyboard.press("Enter")
    expect(tab.locator("#toast")).to_contain_text("not saved")
    expect(tab.locator("#grid .given")).to_have_count(0)
    blotches("green", 1).save(heap / "green-new.png")
    server, _ = serve()
    expect_labelled(tab, 19, 61)
    press(tab, "z")
    expect(tab.locator("#views a", has_text="Doubtful")).to_have_text(doubtful_with_slip)
    press(tab, "y", "Space", "Shift+ArrowRight", "x")
    expect_labelled(tab, 21, 61)

    choose(tab, "c", MARKUP)
    choose(tab, "e", "blue")
    expect(tab.locator("#title")).to_have_text("blue")
    tab.reload()
    expect(tab.locator("#title")).to_have_text("blue")
    press(tab, "f", "Shift+Tab", "Space", "Tab", "Enter")
    expect(tab.locator("#finish-text")).to_contain_text("21 given and 40 guessed")
    tab.keyboard.press("Enter")
    assert "fewshot-tf predict" in finished(server)[0]
    assert Path("model-sorted/red", slip).exists() and len([*Path("model-sorted").glob("*/*")]) == 61
    assert predict.main(["model", "heap/blue-19.png", "--json"]) == 0
    assert '"label": "blue"' in capsys.readouterr().out


def test_by_mouse_in_bulk_on_the_map_with_a_second_tab(serve, new_tab):
    _, url = serve()
    tab, other = new_tab(f"{url}/#all"), new_tab(url)
    expect_labelled(tab, 0)
    settle(tab)
    tab.click('.card[title="blue-00.png"] img')
    tab.click('.card[title="blue-02.png"] img', modifiers=["Shift"])
    tab.click("#other")
    tab.keyboard.insert_text("blue")
    tab.click("#palette-options div")
    expect_labelled(other, 3)

    tab.click("#views a:has-text('Map')")
    expect(tab.locator("#lens h2")).to_contain_text("under the lens")
    points = tab.request.post(f"{url}/api/map", data="{}").json()["points"]
    cards = tab.request.post(f"{url}/api/listed", data={"list": "all", "count": 60}).json()["cards"]
    x, y = next(point[1:3] for point in points if point[0] == cards[-1]["id"])
    box = tab.locator("canvas").bounding_box()
    tab.click("canvas", position={"x": 34 + x * (box["width"] - 68), "y": 34 + y * (box["height"] - 68)})
    expect(tab.locator("#title")).to_have_text("From the map")
    settle(tab)
    reds = [card.get_attribute("title") for card in tab.locator(".card").all()]
    assert reds[0] == "red-19.png" and all(name.startswith("red") for name in reds)
    choose(tab, "l", "red")

    other.click("#classes a:has-text('red')")
    other.click("#tabs a:has-text('To check')")
    expect(other.locator("#accept-all")).to_be_visible()
    settle(other)
    shown = other.locator(".card").count()
    other.click("#accept-all")
    expect_labelled(tab, 4 + shown)
    tab.click("#undo")
    expect_labelled(other, 4)
    other.click("#edit")
    other.fill("#editor input", "blue")
    other.click("text=Merge into blue")
    expect(tab.locator("#classes a")).to_have_text(["1blue4 + 0"])
    expect(other.locator("#title")).to_have_text("blue")
    other.click("#edit")
    other.click("text=Remove class")
    expect_labelled(tab, 0)
    expect(other.locator("#title")).to_have_text("Suggested")
