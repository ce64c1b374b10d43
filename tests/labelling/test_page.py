"""Whole sittings in Chromium: by keyboard, with the command in a process of its own, and by mouse."""

from pathlib import Path

import pytest
from playwright.sync_api import expect

from fewshot_tf import predict
from fewshot_tf.web.listening import listen
from tests.forks import forking
from tests.labelling.harness import at_cursor, choose, expect_labelled, press, settle, shown
from tests.processes import finished, wait_until
from tests.synthetic import blotches

MARKUP = "<img src=x onerror=alert(1)>"
NAMES = {"red": "red", "green": "green", "blue": MARKUP}


@pytest.fixture
def serve(heap, tiny_model):
    """Starts the command, always on the same port."""
    with listen(0) as free:
        port = free.getsockname()[1]
    with forking() as start:

        def serve():
            flags = [
                "--out",
                heap.parent / "model",
                "--backbone",
                tiny_model("dinov2"),
                "--port",
                port,
                "--no-browser",
            ]
            process = start("fewshot_tf.label", heap, *flags)
            wait_until(lambda: process.communicate(0)[0].endswith("\n"), process)
            return process, process.communicate(0)[0].strip()

        yield serve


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
    press(tab, "v")
    expect(tab.locator("#viewer-heat figcaption")).to_contain_text("The lit parts speak for")
    expect(tab.locator("#viewer-nearest figcaption").first).to_have_text("red")
    press(tab, "l", "Enter", "Escape")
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
    press(tab, "z", "d")
    expect(tab.locator(f'.card[title="{slip}"] .flag')).to_have_text("Looks like red")
    choose(tab, "c", "green")
    press(tab, "y", "Space", "Shift+ArrowRight", "x")
    expect_labelled(tab, 21, 61)

    choose(tab, "c", MARKUP)
    choose(tab, "e", "blue")
    expect(tab.locator("#title")).to_have_text("blue")
    tab.reload()
    expect(tab.locator("#title")).to_have_text("blue")
    press(tab, "f")
    expect(tab.locator("#finish-text")).to_contain_text("This saves")
    press(tab, "Shift+Tab", "Space", "Tab", "Enter")
    expect(tab.locator("#finish-text")).to_contain_text("21 given and 40 guessed")
    tab.keyboard.press("Enter")
    assert "fewshot-tf predict" in finished(server)[0]
    assert Path("model-sorted/red", slip).exists() and len([*Path("model-sorted").glob("*/*")]) == 61
    assert predict.main(["model", "heap/blue-19.png", "--json"]) == 0
    assert '"label": "blue"' in capsys.readouterr().out


def test_by_mouse_in_bulk_on_the_map_with_a_second_tab(start, new_tab):
    server = start()
    tab = new_tab(f"{server.url}#all")
    other = new_tab(server.url)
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
    last = server.cards()["red-19.png"]["id"]
    x, y = next(point[1:3] for point in server.call("map")["points"] if point[0] == last)
    box = tab.locator("canvas").bounding_box()
    tab.click("canvas", position={"x": 34 + x * (box["width"] - 68), "y": 34 + y * (box["height"] - 68)})
    expect(tab.locator("#title")).to_have_text("From the map")
    settle(tab)
    reds = shown(tab)
    assert reds[0] == "red-19.png" and all(name.startswith("red") for name in reds)
    choose(tab, "l", "red")

    other.click("#classes a:has-text('red')")
    other.click("#tabs a:has-text('To check')")
    expect(other.locator("#accept-all")).to_be_visible()
    settle(other)
    guesses = len(shown(other))
    other.click("#accept-all")
    expect_labelled(tab, 4 + guesses)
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
