import os
import random
import shutil
from contextlib import closing, suppress
from pathlib import Path

import pytest
from PIL import Image

from fewshot_tf import UserError
from fewshot_tf.labelling.content import content_digest
from fewshot_tf.labelling.journal import Journal
from tests.synthetic import blotches

LOG = Path("model/labelling.jsonl")


@pytest.fixture(autouse=True)
def folders(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("heap").mkdir()


def after(*steps, heap="heap", out="model"):
    with closing(Journal(Path(out), Path(heap))) as journal:
        for step in steps:
            journal.take(step)
        return journal.labels


def labelling(**labels):
    return {"do": "label", "labels": labels}


def names(labels):
    return {content: label.name for content, label in labels.given.items()}


def test_renaming_merging_and_removing():
    labels = after(labelling(a="cat", b="dog", c="owl", d=""), {"do": "rename", "class": "cat", "to": "lynx"})
    assert labels.classes == {"lynx": (0, "1", False), "dog": (1, "2", False), "owl": (2, "3", False)}
    labels = after({"do": "rename", "class": "owl", "to": "dog"}, {"do": "remove", "class": "lynx"})
    assert (names(labels), labels.classes) == ({"b": "dog", "c": "dog", "d": ""}, {"dog": (1, "2", False)})


@pytest.mark.parametrize("seed", range(3))
def test_every_step_is_undone_and_redone_across_restarts(seed):
    rng, states = random.Random(seed), [({}, {})]
    for _ in range(25):
        first, other = rng.sample("abcd", 2)
        labels = {f"{rng.randrange(9)}é\udcff.jpg": rng.choice([first, other, "", None]) for _ in range(3)}
        steps = [labelling(**labels)] * 3 + [
            {"do": do, "class": first, "to": other, "key": "2"} for do in ("add", "rename", "remove", "key")
        ]
        with suppress(UserError):
            now = after(rng.choice(steps))
            states.append((now.given, now.classes))
    for way, expected in (("undo", states[-2::-1]), ("redo", states[1:])):
        assert [(now.given, now.classes) for now in (after({"do": way}) for _ in expected)] == expected
        with pytest.raises(UserError, match=f"nothing to {way}"):
            after({"do": way})


def test_a_log_cut_at_any_byte_keeps_its_whole_steps_and_goes_on():
    after(labelling(a="cat"), labelling(b="dog"))
    content = LOG.read_bytes()
    ends = [place for place, byte in enumerate(content) if byte == 10][1:]
    for cut in [0, 9, *range(ends[0] - 2, len(content) + 1)]:
        LOG.write_bytes(content[:cut])
        after(labelling(c="owl"))
        assert [*after().given] == [*"ab"[: sum(cut >= end for end in ends)], "c"]


def test_a_log_that_an_editor_has_saved_reads_the_same():
    after(labelling(a="cat"), labelling(b="dog"))
    LOG.write_bytes(b"\xef\xbb\xbf" + LOG.read_bytes().replace(b"\n", b"\r\n\r\n"))
    after(labelling(c="owl"))
    assert [*after().given] == ["a", "b", "c"]


def test_a_step_that_cannot_be_written_does_not_count(monkeypatch):
    def full(_):
        raise OSError(28, "No space left on device")

    with closing(Journal(Path("model"), Path("heap"))) as journal:
        with monkeypatch.context() as patch, pytest.raises(UserError, match="No space left"):
            patch.setattr(os, "fsync", full)
            journal.take(labelling(a="cat"))
        journal.take(labelling(b="dog"))
        assert names(journal.labels) == {"b": "dog"}
    assert names(after()) == {"b": "dog"}


def test_refusals_change_nothing():
    after(labelling(a="cat"))
    content = LOG.read_bytes()
    with closing(Journal(Path("model"), Path("heap"))), pytest.raises(UserError, match="another `label`"):
        after()
    for changed, message in [(content + b"oops\n", "Line 3"), (content.replace(b": 2", b": 9"), "format 9")]:
        LOG.write_bytes(changed)
        with pytest.raises(UserError, match=message):
            after()
        assert LOG.read_bytes() == changed


def test_a_log_that_is_taken_away_is_written_again_and_a_strange_one_is_left_alone():
    with closing(Journal(Path("model"), Path("heap"))) as journal:
        journal.take(labelling(a="cat"))
        LOG.rename("older")
        assert "has been moved" in journal.notice()
        journal.take(labelling(b="dog"))
        Path("older").replace(LOG)
        journal.take(labelling(c="owl"))
        assert journal.notice() is None
        edited = LOG.read_bytes().replace(b"cat", b"bat")
        LOG.write_bytes(edited)
        with pytest.raises(UserError, match="Something else has changed"):
            journal.take(labelling(d="fox"))
        assert LOG.read_bytes() == edited
    assert names(after()) == {"a": "bat", "b": "dog", "c": "owl"}


def test_a_jpeg_keeps_its_content_when_it_is_tagged():
    exif = Image.Exif()
    exif[0x4746] = 5  # a rating
    blotches("red", 0).save("plain.jpg")
    blotches("red", 0).save("rated.jpg", exif=exif, comment="a keeper")
    blotches("red", 1).save("other.jpg")
    plain, rated, other = (content_digest(Path(f"{name}.jpg")) for name in ("plain", "rated", "other"))
    assert plain == rated != other
    Path("abc.png").write_bytes(b"abc")
    assert content_digest(Path("abc.png")) == "ba7816bf8f01cfea414140de5dae2223"  # SHA-256's first half


def released_journal():
    """As release dd210de wrote it, with its heap, in which each file's content is its name."""
    shutil.copytree(Path(__file__).with_name("format-1"), "model")
    Path("heap/card").mkdir()
    for name in (
        "card/é",
        "red-00",
        "red-01",
        "red-02",
        "green-00",
        "green-01",
        *(f"blue-0{n}" for n in range(4)),
    ):
        Path(f"heap/{name}.png").write_text(name)


def label_of(file, heap="heap"):
    return names(after(heap=heap)).get(content_digest(Path(heap, file)))


def test_a_label_of_format_1_waits_for_its_picture_and_no_other_gets_it():
    released_journal()
    stored = LOG.read_bytes()
    Path("heap/red-00.png").rename("away.png")
    assert len(after().given) == 8 and LOG.read_bytes().startswith(stored)
    Path("second").mkdir()
    for name in ("red-00.png", "red-01.png"):
        Path("second", name).write_text(f"another {name}")
        assert label_of(name, "second") is None
    Path("away.png").rename("heap/red-00.png")
    assert label_of("red-00.png") == "red"
    Path("heap/red-00.png").rename("heap/renamed.png")
    assert label_of("renamed.png") == "red"


def test_format_1_is_refused_while_it_is_unclear_which_folder_was_labelled():
    released_journal()
    stored = LOG.read_bytes()
    shutil.copytree("heap", "second")
    Path("second/red-00.png").write_text("another")
    with pytest.raises(UserError, match="different pictures under those names"):
        after(heap="second")
    assert LOG.read_bytes() == stored
    assert label_of("red-00.png") == "red" and label_of("red-00.png", "second") is None


def test_a_classifier_that_fit_put_beside_format_1_is_not_taken_for_the_journals():
    released_journal()
    description = Path("model/classifier.json")
    description.write_text(description.read_text().replace("blue-01", "blue-19"))
    with closing(Journal(Path("model"), Path("heap"))) as journal:
        assert journal.saved is None
