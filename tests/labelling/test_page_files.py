"""Labels belong to pictures, whatever happens to files and folders. Seen on the page, in Chromium."""

import os
import shutil
from pathlib import Path

from playwright.sync_api import expect

from fewshot_tf import Classifier, fit
from tests.labelling.harness import (
    card,
    choose,
    expect_labelled,
    finish,
    open_finish,
    press,
    settle,
    table_rows,
)
from tests.synthetic import blotches

JOURNAL = Path("model/labelling.jsonl")


def move(files, folder):
    folder.mkdir(exist_ok=True)
    for file in list(files):
        file.rename(folder / file.name)


def test_labels_follow_moved_photos_and_finish_says_what_it_would_lose(start, heap, new_tab):
    start().label_colours()
    move(heap.glob("[rg]*"), heap / "sub")
    tab = new_tab(start().url)
    expect_labelled(tab, 12)
    finish(tab)
    assert len(Classifier.load("model").examples) == 12

    saved = Path("model/classifier.json").read_bytes()
    move(heap.glob("sub/red*"), Path("away"))
    expect(tab.locator("#absent")).to_contain_text("4 pictures")
    open_finish(tab, "loses 4 of that one's 12 examples")
    expect(tab.locator("#finish-text")).to_contain_text("These classes are lost: red.")
    press(tab, "Enter")  # out of habit
    expect(tab.locator("#finish")).to_be_hidden()
    assert Path("model/classifier.json").read_bytes() == saved
    finish(tab)
    assert Classifier.load("model").classes == ["blue", "green"]


def test_another_photo_under_a_labelled_name_is_unlabelled(start, heap, new_tab):
    photo = heap / "a.bmp"
    blotches("red", 1).save(photo)
    server = start()
    server.label("red", "a.bmp")
    server.label_colours(2)
    tab = new_tab(f"{server.url}#all")
    expect(card(tab, "a.bmp").locator(".given")).to_have_text("red")
    before = photo.stat()
    blotches("blue", 1).save(photo)
    os.utime(photo, ns=(before.st_atime_ns, before.st_mtime_ns))
    assert photo.stat().st_size == before.st_size
    expect_labelled(tab, 6, 61)
    press(tab, "r")
    expect(card(tab, "a.bmp").locator(".guess")).to_have_text("blue")
    finish(tab)
    assert (table_rows()[0]["label"], table_rows()[0]["origin"]) == ("blue", "guessed")


def test_a_next_batch_with_the_same_names_is_unlabelled_and_labelling_goes_on(start, heap, new_tab):
    start().label_colours()
    heap.rename("first")
    heap.mkdir()
    for number in range(3):
        blotches("white", number).save(heap / f"red-{number:02}.png")
    tab = new_tab(f"{start().url}#all")
    expect_labelled(tab, 0, 3)
    choose(tab, "l", "white")
    expect_labelled(tab, 1, 3)
    expect_labelled(new_tab(start("first").url), 12)


def test_after_renaming_the_heap_and_a_class_each_photo_is_copied_once(start, heap, new_tab):
    server = start()
    server.label_colours()
    assert server.finish(copies=True)["result"]
    heap.rename("renamed")
    tab = new_tab(f"{start('renamed').url}#given/0")
    choose(tab, "e", "crimson")
    open_finish(tab, "This saves")
    expect(tab.locator("#finish-text .caution")).to_have_count(0)
    press(tab, "Escape")
    finish(tab, with_copies=True)
    assert sorted(file.name for file in Path("model-sorted").glob("*/*")) == sorted(os.listdir("renamed"))
    assert Path("model-sorted/crimson/red-00.png").exists() and not Path("model-sorted/red").exists()
    assert {Path(row["path"]).parent for row in table_rows()} == {Path("renamed").absolute()}


def test_finish_replaces_the_classifier_of_fit_only_with_overwrite(start, colours, tiny_model, new_tab):
    server = start()
    server.label_colours()
    assert server.finish()["result"]
    assert (
        fit.main([str(colours), "--backbone", str(tiny_model("dinov2")), "--out", "model", "--overwrite"])
        == 0
    )
    saved = Path("model/classifier.json").read_bytes()
    tab = new_tab(server.url)
    open_finish(tab, "pass --overwrite")
    expect(tab.locator("#finish-save")).to_be_hidden()
    assert "--overwrite" in start().finish()["error"]
    assert Path("model/classifier.json").read_bytes() == saved
    tab = new_tab(start("heap", "--overwrite").url)
    open_finish(tab, "It replaces a classifier that another command made")
    tab.click("#finish-save")
    expect(tab.locator("#finish-title")).to_have_text("Saved")
    assert Classifier.load("model").classes == ["blue", "green", "red"]


def test_moving_the_journal_or_the_heap_gives_a_notice_and_loses_nothing(start, heap, new_tab):
    server = start()
    server.label_colours()
    tab = new_tab(server.url)
    lines = JOURNAL.read_bytes()
    Path("model").rename("moved")
    expect(tab.locator("#notice")).to_contain_text("labelling.jsonl has been moved")
    press(tab, "1")
    expect(tab.locator("#notice")).to_be_hidden()
    assert JOURNAL.read_bytes().startswith(lines) and Path("moved/labelling.jsonl").read_bytes() == lines

    heap.rename("elsewhere")
    expect(tab.locator("#notice")).to_contain_text("The folder heap has been moved")
    open_finish(tab, "The folder heap has been moved")
    press(tab, "Escape")
    Path("elsewhere").rename(heap)
    expect(tab.locator("#notice")).to_be_hidden()
    finish(tab)
    expect_labelled(new_tab(start().url), 13)


def test_what_the_first_release_stored_opens_whole(start, heap, new_tab):
    shutil.copytree(Path(__file__).with_name("format-1"), "model")
    Path("heap/card").mkdir()
    blotches("red", 7).save("heap/card/é.png")
    move(heap.glob("green*"), heap / "sub")
    server = start()
    tab = new_tab(server.url)
    expect_labelled(tab, 8, 61)
    expect(tab.locator("#classes kbd, #classes .name")).to_have_text(
        ["1", "red", "2", "green", "3", "blue", "4", "white"]
    )
    press(tab, "y")
    assert server.labels() == {
        **dict.fromkeys(["red-00.png", "red-01.png", "red-02.png", "card/é.png"], "red"),
        **dict.fromkeys(["sub/green-00.png", "sub/green-01.png"], "green"),
        **{"blue-00.png": "blue", "blue-01.png": "blue", "blue-03.png": ""},
    }
    open_finish(tab, "This saves")
    expect(tab.locator("#finish-text .caution")).to_have_count(0)
    tab.click("#finish-save")
    expect(tab.locator("#finish-text")).to_contain_text("model/labels.csv")
    settle(tab)
    assert len(Classifier.load("model").examples) == 8
