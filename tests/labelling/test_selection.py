import csv
import shutil
from pathlib import Path

import numpy as np
import pytest

from fewshot_tf import Classifier, suggest
from fewshot_tf.labelling import heap as heaps
from fewshot_tf.labelling import selection
from fewshot_tf.labelling.selection import pick
from tests.synthetic import blotches, unit


def clusters(*sizes):
    rng, labels = np.random.default_rng(0), np.repeat(range(len(sizes)), sizes)
    return unit(rng.normal(size=(len(sizes), 32))[labels] + 0.4 * rng.normal(size=(len(labels), 32))), labels


def test_the_first_picks_cover_every_group_however_small():
    rows, labels = clusters(60, 30, 12, 8, 8)
    assert sorted(labels[pick([*rows], [], np.ones(len(rows)), 5)]) == [0, 1, 2, 3, 4]


def test_picks_go_where_labels_are_lacking_and_doubt_is():
    rows, labels = clusters(30, 30, 30)
    assert labels[pick([*rows], [rows[0], rows[30]], np.ones(90), 1)].tolist() == [2]
    assert labels[pick([*rows], [*rows[::30]], np.float32(labels == 1), 3)].tolist() == [1, 1, 1]


def test_a_rare_doubted_group_is_found_in_a_heap_beyond_the_pool(monkeypatch):
    monkeypatch.setattr(selection, "POOL", 50)
    rows, labels = clusters(2000, 2000, 5)
    assert 2 in labels[pick([*rows], [rows[0], rows[2000]], np.where(labels == 2, 1, 0.01), 3)]


def test_copies_and_tiny_heaps_give_distinct_picks():
    assert sorted(pick([np.ones(4) / 2] * 3, [], np.ones(3), 9)) == [0, 1, 2]
    assert pick([], [], np.ones(0), 9) == []


def test_suggested_pictures_become_a_classifier_which_asks_for_the_new_class(heap, tiny_run, refusal):
    def suggested(*flags):
        assert suggest.main(["heap", *map(str, flags)]) == 0
        with open(flags[-1], encoding="utf-8", newline="") as file:
            return list(csv.DictReader(file))

    (heap / "broken.png").write_text("no picture")
    rows = suggested("--backbone", tiny_run, "--count", 3, "--csv", "first.csv")
    colours = {row["path"]: Path(row["path"]).name.partition("-")[0] for row in rows}
    assert sorted(colours.values()) == ["blue", "green", "red"]
    filled = Path("first.csv").read_text()
    for path, colour in colours.items():
        filled = filled.replace(f"{path},", f"{path},{colour}")
    Path("first.csv").write_text(filled)
    assert "changed since" in refusal(suggest, "heap", "--csv", "first.csv")
    more = {colour: [blotches(colour, seed) for seed in range(5)] for colour in ("green", "blue")}
    Classifier.fit("first.csv", backbone=tiny_run).remove("red").add(more).save("model")
    (row,) = suggested("--model", "model", "--count", 1, "--csv", "next.csv")
    assert ("red-" in row["path"], row["reason"]) == (True, "may be a new class")
    shutil.copy(heap / "red-00.png", heap / "copy.png")
    assert len(suggested("--model", "model", "--count", 99, "--csv", "next.csv")) == 58
    Classifier.fit(sorted(heap.glob("green-0*")), "green", backbone=tiny_run).save("green")
    assert "green-" not in suggested("--model", "green", "--count", 1, "--csv", "next.csv")[0]["path"]
    assert "Drop --backbone" in refusal(suggest, "heap", "--model", "model", "--backbone", "resnet18")
    assert "is no folder" in refusal(suggest, "nowhere")


def test_a_second_start_decodes_only_what_has_changed(heap, tiny_run, monkeypatch, capsys):
    command, read = ["heap", "--backbone", str(tiny_run)], heaps.read_in_batches
    monkeypatch.setattr(heaps, "LONG_WAIT_SECONDS", 1e-9)
    assert suggest.main(command) == 0
    assert capsys.readouterr().err.count("--backbone dinov2-small is the quick one") == 1
    blotches("white", 0).save(heap / "red-00.png")
    decoded = []

    def noting(pictures, framing):
        pictures = list(pictures)
        decoded.extend(pictures)
        return read(pictures, framing)

    monkeypatch.setattr(heaps, "read_in_batches", noting)
    assert suggest.main(command) == 0
    assert [picture.name for picture in decoded] == ["heap/red-00.png"]
    monkeypatch.setattr(heaps, "MOST_PICTURES", 59)
    with pytest.raises(heaps.UserError, match="the limit is 59"):
        heaps.Heap(heap)
