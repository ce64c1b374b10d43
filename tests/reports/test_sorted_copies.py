import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from fewshot_tf.reports.classifier import sorted_copies
from fewshot_tf.reports.classifier.sorted_copies import sorting_into
from pipelines.errors import UserError
from pipelines.storage import file_digest

# Dies without any cleaning up, half way through its third copy.
DYING_SORT = """
import os, shutil
from pathlib import Path
from fewshot_tf.reports.classifier.sorted_copies import sorting_into

with sorting_into(Path("sorted")) as copy:
    copy(Path("1.png"), "cat")
    copy(Path("2.png"), "cat")
    shutil.copy2 = lambda picture, partial: (partial.write_text("half"), os._exit(9))
    copy(Path("3.png"), "cat")
"""


@pytest.fixture(autouse=True)
def elsewhere(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def make(*names, content=None):
    for name in names:
        Path(name).parent.mkdir(parents=True, exist_ok=True)
        Path(name).write_text(content or f"pixels of {name}")


def sort(labels):
    """Returns every file in the labels' folders, hidden ones too."""
    with sorting_into(Path("sorted")) as copy:
        for name, label in labels.items():
            copy(Path(name), label)
    return sorted(path.relative_to("sorted").as_posix() for path in Path("sorted").glob("*/*"))


def test_sorting_again_moves_its_own_copies_and_no_other_file():
    make("1.png", "2.png", "3.png", "sorted/cat/1.png")
    shutil.copy("3.png", "sorted/cat")
    sort({"1.png": "cat", "2.png": "cat", "3.png": "cat"})
    Path("sorted/cat/2.png").write_text("retouched")
    files = sort({"1.png": "../up", "2.png": "DOG", "3.png": "dog"})
    assert files == ["DOG/2.png", "_._up/1.png", "cat/1.png", "cat/2.png", "cat/3.png", "dog (2)/3.png"]


def test_copies_follow_the_content():
    make("heap/1.png", "heap/2.png", "heap/3.png")
    sort({"heap/1.png": "cat", "heap/2.png": "dog", "heap/3.png": "dog"})
    os.rename("heap", "moved")
    os.rename("moved/2.png", "moved/rex.png")
    make("heap/3.png", content="the next card's photo")
    files = sort({"moved/1.png": "feline", "moved/rex.png": "dog", "heap/3.png": "bird"})
    assert files == ["bird/3.png", "dog/3.png", "dog/rex.png", "feline/1.png"]
    assert not Path("sorted/cat").exists()


def test_equal_files_keep_a_copy_for_each_name():
    make("a.png", "b.png", "other/a.png", content="the same")
    for label in ("cat", "cat", "dog"):
        files = sort(dict.fromkeys(["a.png", "b.png", "other/a.png"], label))
        assert files == [f"{label}/a.png", f"{label}/b.png"]


def test_a_picture_that_links_to_its_copy_keeps_it():
    make("1.png")
    sort({"1.png": "cat"})
    Path("link.png").symlink_to("sorted/cat/1.png")
    assert sort({"link.png": "dog"}) == ["cat/1.png", "dog/link.png"]


def test_a_killed_sorting_leaves_nothing_stale():
    make("1.png", "2.png", "3.png")
    assert subprocess.run([sys.executable, "-c", DYING_SORT]).returncode == 9
    assert len(os.listdir("sorted/cat")) == 3
    with open("sorted/.sorted.jsonl", "a") as listing:
        listing.write('{"copy": "cat/4.p')
    assert sort({"1.png": "dog", "2.png": "dog", "3.png": "dog"}) == ["dog/1.png", "dog/2.png", "dog/3.png"]


@pytest.mark.parametrize("stem", ["x" * 236, "é" * 125 + "x"])
def test_the_longest_names_are_copied(stem):
    names = [f"{folder}/{stem}.png" for folder in "ab"]
    make(*names)
    files = sort(dict.fromkeys(names, "cat"))
    assert len(files) == 2 and files[0].endswith(" (2).png") and files[1] == f"cat/{stem}.png"
    assert sort(dict.fromkeys(names, "cat")) == files


def test_files_that_share_a_name_are_each_read_a_few_times(monkeypatch):
    names, read = [f"{number}/photo.png" for number in range(60)], []
    make(*names)
    monkeypatch.setattr(sorted_copies, "file_digest", lambda file: read.append(file) or file_digest(file))
    first = sort(dict.fromkeys(names, "cat"))
    assert sort(dict.fromkeys(reversed(names), "cat")) == first and len(first) == 60
    assert len(read) <= 4 * len(names)


def test_a_list_of_format_1_is_taken_over():
    make("1.png", "2.png", "sorted/cat/2.png")
    shutil.copy("1.png", "sorted/cat")
    shutil.copy("1.png", "outside.png")
    copies = {"/old/1.png": "cat/1.png", "/old/2.png": "cat/2.png", "/old/3.png": "../outside.png"}
    Path("sorted/.sorted.json").write_text(json.dumps({"format": 1, "copies": copies}))
    assert sort({"1.png": "dog", "2.png": "dog"}) == ["cat/2.png", "dog/1.png", "dog/2.png"]
    assert Path("outside.png").exists() and not Path("sorted/.sorted.json").exists()


@pytest.mark.parametrize(("header", "message"), [('{"format": 3}', "Upgrade"), ("mine", "Delete it")])
def test_a_later_or_damaged_list_is_refused(header, message):
    make("sorted/.sorted.jsonl", content=header)
    with pytest.raises(UserError, match=message):
        sort({})
