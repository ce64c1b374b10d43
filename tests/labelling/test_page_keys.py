"""Keys do what was meant, and a person can see what they accept. In Chromium."""

from pathlib import Path

import pytest
from playwright.sync_api import expect

from tests.labelling.harness import at_cursor, card, choose, expect_labelled, press, settle, shown
from tests.processes import wait_until

JOURNAL = Path("model/labelling.jsonl")
LONG_NAMES = ("Arla-Standard-Milk", "Arla-Sour-Cream", "Arla-Ecological-Medium-Fat-Milk")
IS_WHOLE = """parts => parts.length > 0 && parts.every(part => {
  const box = part.getBoundingClientRect(), frame = part.closest(".card, main").getBoundingClientRect();
  const isCut = part.scrollWidth > part.clientWidth + 1 || part.scrollHeight > part.clientHeight + 2;
  const isInside = box.left >= frame.left && box.right <= frame.right && box.bottom <= frame.bottom;
  return box.width > 0 && isInside && !isCut;
})"""


@pytest.fixture
def server(start):
    started = start()
    started.label_colours()
    return started


def test_a_doubted_correction_stays_is_shown_and_can_be_confirmed(server, new_tab):
    tab = new_tab(f"{server.url}#guessed/0")
    corrected = at_cursor(tab)
    press(tab, "2")
    expect(card(tab, corrected).locator(".flag")).to_have_text("Looks like red")
    press(tab, "Control+a", "Enter")
    assert server.labels()[corrected] == "green" and len(server.labels()) > 14

    press(tab, "d")
    card(tab, corrected).locator(".flag").click()
    expect(tab.locator("#viewer-label .caption")).to_have_text("green")
    expect(tab.locator("#viewer-label .flag")).to_have_text("Doubted. Looks like red.")
    tab.click("text=Change to red")
    wait_until(lambda: server.labels()[corrected] == "red")
    press(tab, "Escape", "z")
    card(tab, corrected).locator(".flag").click()
    press(tab, "Enter")
    assert server.labels()[corrected] == "green" and corrected not in server.cards("doubtful")


def test_a_name_never_runs_as_keys(server, new_tab):
    tab = new_tab(f"{server.url}#guessed/0")
    journal = JOURNAL.read_bytes()
    held = []
    tab.route("**/api/listed", lambda route: held.append(route))
    tab.keyboard.press("r")
    tab.keyboard.type("lb")
    wait_until(lambda: tab.locator("#palette[open]").count() and held)
    held[0].continue_()
    tab.unroute("**/api/listed")
    settle(tab)
    tab.keyboard.type("anana 1\n")
    expect(tab.locator("#toast")).to_contain_text("Nothing was labelled")
    for view, key in (("none", "l"), ("map", "l"), ("suggested", "e")):
        tab.goto(f"{server.url}#{view}")
        settle(tab)
        tab.keyboard.type(f"{key}sax1z")
        expect(tab.locator("#palette input")).to_have_value("sax1z")
        press(tab, "Escape")
    assert JOURNAL.read_bytes() == journal


def test_a_typed_name_finds_the_class_that_was_meant(start, new_tab):
    server = start()
    for name in ("river or lake", "Granny-Smith", "Apple juice", "unripe", "Peach", "Fruit/Kiwi"):
        server.call("step", do="add", **{"class": name})
    tab = new_tab(f"{server.url}#all")
    meanings = {"lake": "river or lake", "granny smith": "Granny-Smith", "kiwi": "Fruit/Kiwi"}
    meanings |= {"Apple": "Apple", "ripe": "ripe"}
    for typed in meanings:
        choose(tab, "l", typed)
    for choice in (["Enter"], ["ArrowDown", "Enter"]):
        choose(tab, "l", "Pea")
        expect(tab.locator("#palette-question")).to_be_visible()
        press(tab, *choice)
    choose(tab, "l", "granny")
    press(tab, "Enter")
    assert list(server.labels().values()) == [*meanings.values(), "Peach", "Pea", "Granny-Smith"]


def test_turning_to_the_end_shows_every_guess_however_they_are_corrected(server, new_tab):
    tab = new_tab(f"{server.url}#guessed/0")
    press(tab, ".", ".")
    first = shown(tab)
    seen = set(first)
    assert len(first) < 8
    while True:
        press(tab, "1", "x")
        if tab.locator("#next").is_disabled():
            break
        press(tab, "n")
        assert not seen & set(shown(tab))
        seen |= set(shown(tab))
    assert server.cards("guessed", of="red") and set(server.cards("guessed", of="red")) <= seen
    while tab.locator("#previous").is_enabled():
        press(tab, "p")
    assert shown(tab) == first


def test_a_key_after_the_last_card_changes_nothing(server, new_tab):
    tab = new_tab(f"{server.url}#all")
    last = shown(tab)[-1]
    card(tab, last).locator("img").click()
    press(tab, "3", "1", "x", "Backspace")
    assert server.labels()[last] == "blue"


def test_a_double_press_accepts_one_sheet_and_undo_brings_the_guesses_back(server, new_tab):
    guesses = server.cards()
    tab = new_tab(server.url)
    first = shown(tab)
    count = int(tab.locator("#accept-all span").text_content().split()[1])
    # Timed in the page: a press every 50 ms, for as long as a slow double press takes.
    tab.evaluate("""async () => {
      const end = performance.now() + 450;
      while (performance.now() < end) {
        document.activeElement.dispatchEvent(new KeyboardEvent("keydown", { key: "a", bubbles: true }));
        await new Promise((resolve) => setTimeout(resolve, 50));
      }
    }""")
    settle(tab)
    expect_labelled(tab, 12 + count)
    press(tab, "z")
    server.settled()
    assert server.cards() == guesses and shown(tab) == first


def test_names_and_tools_are_whole_at_any_width(start, new_tab):
    server = start()
    server.label_colours(names=LONG_NAMES)
    tab = new_tab(f"{server.url}#guessed/2")
    assert LONG_NAMES[2] in tab.locator(".card .guess").first.get_attribute("title")
    for width in (1440, 1100, 1010, 800, 390):
        tab.set_viewport_size({"width": width, "height": 700})
        press(tab, "r")
        assert tab.locator(".card .caption .name").evaluate_all(IS_WHOLE), width
        tools = tab.locator("#accept-all, #previous, #next, #edit, #other, header .primary")
        assert tools.evaluate_all(IS_WHOLE), width


def test_a_class_can_take_any_key(server, new_tab):
    for number in range(8):
        server.call("step", do="add", **{"class": f"spare {number}"})
    tab = new_tab(f"{server.url}#all")
    for name, key in (("spare 7", "1"), ("green", "3")):
        choose(tab, "e", name)
        tab.select_option("#editor select", key)
        tab.click("#editor-save")
        expect(tab.locator("#chips button").nth(int(key) - 1)).to_have_text(key + name)
    tab.locator("#grid").focus()
    press(tab, "1", "2", "3")
    assert list(server.labels().values())[:3] == ["spare 7", "blue", "green"]


def test_a_picture_is_shown_on_the_map(server, new_tab):
    tab = new_tab(f"{server.url}#guessed/1")
    name = at_cursor(tab)
    press(tab, "v")
    tab.click("text=On the map")
    expect(tab.locator("#lens .sought")).to_have_attribute(
        "src", f"pictures/{server.cards()[name]['id']}/small"
    )
    press(tab, "Enter")
    assert shown(tab)[0] == name and all(other.startswith("green") for other in shown(tab))


def test_an_unreadable_file_says_why_even_before_the_backbone_has_loaded(start, heap, new_tab):
    (heap / "a.png").write_text("no picture")
    server = start(embeds=False)
    tab = new_tab(f"{server.url}#all", waits=False)
    wait_until(lambda: card(tab, "a.png").locator(".fault").count())
    reason = f"Cannot be read: {server.cards()['a.png']['fault']}"
    expect(card(tab, "a.png").locator(".fault")).to_have_text(reason)
    expect(card(tab, "a.png").locator("img")).to_be_hidden()
    tab.keyboard.press("v")
    expect(tab.locator("#viewer-fault")).to_have_text(reason)
