import os
import random
import shutil
from contextlib import closing, suppress
from pathlib import Path

import pytest

from fewshot_tf import UserError
from fewshot_tf.labelling.journal import Journal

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


def test_renaming_merging_and_removing():
    labels = after(labelling(a="cat", b="dog", c="owl", d=""), {"do": "rename", "class": "cat", "to": "lynx"})
    assert labels.classes == {"lynx": 0, "dog": 1, "owl": 2}
    labels = after({"do": "rename", "class": "owl", "to": "dog"}, {"do": "remove", "class": "lynx"})
    assert (labels.given, labels.classes) == ({"b": "dog", "c": "dog", "d": ""}, {"dog": 1})


@pytest.mark.parametrize("seed", range(3))
def test_every_step_is_undone_and_redone_across_restarts(seed):
    rng, states = random.Random(seed), [({}, {})]
    for _ in range(25):
        one, other = rng.sample("abcd", 2)
        labels = {f"{rng.randrange(9)}é\udcff.jpg": rng.choice([one, other, "", None]) for _ in range(3)}
        steps = [labelling(**labels)] * 3 + [
            {"do": do, "class": one, "to": other} for do in ("add", "rename", "remove")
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
        assert journal.labels.given == {"b": "dog"}
    assert after().given == {"b": "dog"}


def test_refusals_change_nothing():
    after(labelling(a="cat"))
    content = LOG.read_bytes()
    with closing(Journal(Path("model"), Path("heap"))), pytest.raises(UserError, match="another `label`"):
        after()
    Path("other").mkdir()
    with pytest.raises(UserError, match="holds the labels of"):
        after(heap="other")
    for changed, message in [(content + b"oops\n", "Line 3"), (content.replace(b": 1", b": 9"), "format 9")]:
        LOG.write_bytes(changed)
        with pytest.raises(UserError, match=message):
            after()
        assert LOG.read_bytes() == changed


def test_the_labels_follow_a_heap_that_is_moved_or_copied_with_them():
    after(labelling(a="cat"))
    for name in ("heap", "model"):
        shutil.copytree(name, f"copy/{name}")
    Path("heap").rename("moved")
    assert after(heap="moved").given == after(heap="copy/heap", out="copy/model").given == {"a": "cat"}
