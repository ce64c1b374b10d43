"""The page has the same classifier as `fit`. In Chromium."""

from pathlib import Path

import numpy as np
from PIL import Image
from playwright.sync_api import expect

from fewshot_tf import Classifier
from tests.labelling.harness import (
    COLOURS,
    choose,
    expect_labelled,
    expect_table_of_saved_classifier,
    finish,
    press,
)

BRIGHTNESSES = """pictures => Promise.all(pictures.map(async picture => {
  await picture.decode();
  const pen = new OffscreenCanvas(1, 1).getContext("2d");
  pen.drawImage(picture, 0, 0, 1, 1);
  return pen.getImageData(0, 0, 1, 1).data[0];
}))"""


def test_guesses_begin_with_names_and_the_saved_classifier_is_fits(start, heap, tiny_model, new_tab):
    server = start(backbone="siglip")
    tab = new_tab(server.url)
    for name in COLOURS:
        choose(tab, "+", name)
    expect(tab.locator(".card .guess")).to_have_count(tab.locator(".card").count())
    expect_labelled(tab, 0)
    server.settled()  # the last name may still be being read
    by_names = Classifier.fit(names=COLOURS, backbone=tiny_model("siglip"))
    guesses = [card["guess"]["confidence"] for card in server.cards().values()]
    np.testing.assert_allclose(guesses, by_names.predict_proba(heap).max(axis=1), atol=1e-3)

    server.label_colours(1)
    finish(tab)
    examples = {colour: heap / f"{colour}-00.png" for colour in COLOURS}
    fitted = Classifier.fit(examples, backbone=tiny_model("siglip"))
    saved = Classifier.load("model")
    assert saved.report["name_weight"] == fitted.report["name_weight"] is not None
    expected = fitted.predict_proba(heap)
    np.testing.assert_allclose(saved.predict_proba(heap), expected, atol=1e-4)
    guesses = [card["guess"]["confidence"] for card in server.cards().values()]
    np.testing.assert_allclose(guesses, expected.max(axis=1), atol=1e-3)


def test_accepted_guesses_are_learnt_but_give_no_estimate(start, new_tab):
    server = start()
    server.label_colours(2)
    tab = new_tab(server.url)
    press(tab, "Control+a", "Enter")
    labelled = server.settled()["labelled"]
    assert labelled >= 12
    expect(tab.locator("#accuracy")).to_have_text("–")
    finish(tab)
    report = Classifier.load("model").report
    assert (report["examples"], report["accuracy"]) == (labelled, None)
    server.label_colours(4)
    expect(tab.locator("#accuracy")).to_have_text("100%")


def test_finish_takes_tiles_where_fit_would_and_guesses_with_them(start, monkeypatch, new_tab):
    # Random weights cannot be relied on to gain from tiles, so the verdict is given.
    for verdict in ("_has_room_to_gain", "_spares_enough"):
        monkeypatch.setattr(f"fewshot_tf.classifier.fitting.{verdict}", lambda *heads: True)
    Path("large").mkdir()
    for file in Path("heap").glob("*-0[0-3].png"):
        Image.open(file).resize((64, 64)).save(Path("large", file.name))
    server = start("large")
    server.label_colours(2)
    finish(new_tab(server.url))
    assert Classifier.load("model").report["tiles"] == [2, 2]
    expect_table_of_saved_classifier()


def test_deep_pictures_are_shown_and_learnt_in_the_heaps_range(start, new_tab):
    Path("thermal").mkdir()
    rng = np.random.default_rng(0)
    for name, level in {"cold": 29_300, "warm": 29_700}.items():
        for number in range(4):
            Image.fromarray(np.uint16(level + rng.integers(100, size=(32, 32)))).save(
                f"thermal/{name}{number}.png"
            )
    server = start("thermal")
    for name in ("cold", "warm"):
        server.label(name, f"{name}0.png", f"{name}1.png")
    tab = new_tab(f"{server.url}#all")
    cold, *_, warm = tab.locator(".card img").evaluate_all(BRIGHTNESSES)
    assert cold < 70 and warm > 185
    finish(tab)
    answers = Classifier.load("model").predict(["thermal/cold3.png", "thermal/warm3.png"], unknown="off")
    assert [answer.label for answer in answers] == ["cold", "warm"]
