import os
import shutil
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest

from pipelines.errors import UserError
from pipelines.outputs import RECEIPTS_FILE, check_file, check_folder, may_replace, output_file


def write(path, text="a,b\n"):
    with output_file(path, "table") as file:
        file.write(text)
    return path


def test_only_what_was_last_written_there_may_be_replaced(tmp_path):
    table = tmp_path / "out.csv"
    assert may_replace(table, "table") and may_replace(write(table), "table")
    assert not may_replace(table, "gallery") and not may_replace(tmp_path, "table")
    assert not may_replace(shutil.copy(table, tmp_path / "kept.csv"), "table")
    write(table, "newer")
    table.write_text("a,b\n")
    with pytest.raises(UserError, match=r"changed since.*`csv`.*`overwrite`"):
        check_file(table, "table", argument="csv")
    check_file(table, "table", overwrite=True)
    table.write_text("")
    check_file(table, "gallery")


def test_receipts_outlast_a_move_a_new_cache_and_a_line_cut_short(tmp_path, monkeypatch):
    write(tmp_path / "old/first.csv")
    with (tmp_path / "old" / RECEIPTS_FILE).open("ab") as receipts:
        receipts.write(b'\n[]\n\xff\n{"format": 1, "na')
    write(tmp_path / "old/second é.csv")
    moved = (tmp_path / "old").rename(tmp_path / "new")
    monkeypatch.setenv("FEWSHOT_TF_CACHE", str(tmp_path / "empty"))
    assert may_replace(moved / "first.csv", "table") and may_replace(moved / "second é.csv", "table")
    (moved / RECEIPTS_FILE).unlink()
    with pytest.raises(UserError, match="not known as an earlier table"):
        check_file(moved / "first.csv", "table")


def test_a_failed_write_leaves_the_earlier_output_replaceable(tmp_path):
    table = write(tmp_path / "out.csv")
    with pytest.raises(KeyboardInterrupt), output_file(table, "table") as file:
        file.write("half")
        raise KeyboardInterrupt
    assert table.read_text() == "a,b\n" and may_replace(table, "table")


def test_a_correction_that_is_saved_during_the_work_is_kept(tmp_path):
    table = write(tmp_path / "out.csv")
    os.utime(table, (0, 0))
    with pytest.raises(UserError, match="was changed while"), output_file(table, "table"):
        table.write_text("corrected")
    assert table.read_text() == "corrected"


def test_an_output_may_have_the_longest_name(tmp_path):
    assert may_replace(write(tmp_path / ("é" * 125 + "x.csv")), "table")


def test_a_folder_is_refused_for_other_files_or_for_a_loss(tmp_path):
    check_folder(tmp_path / "new/deeper")
    for name in ("manifest.json", ".DS_Store"):
        (tmp_path / name).write_text("x")
    check_folder(tmp_path, written=["manifest.json"])
    with pytest.raises(UserError, match=r"other files \(manifest.json\)"):
        check_folder(tmp_path)
    with pytest.raises(UserError, match="holds 6 classes"):
        check_folder(tmp_path, written=["manifest.json"], loss="6 classes")
    check_folder(tmp_path, loss="6 classes", overwrite=True)
    (tmp_path / ".git").mkdir()
    check_folder(tmp_path, written=["manifest.json"])
    with pytest.raises(UserError, match=r"\(.git\). Give `out` a new"):
        check_folder(tmp_path, written=["manifest.json"], overwrite=None, is_replaced_whole=True)
    with pytest.raises(UserError, match="is a file"):
        check_folder(tmp_path / "manifest.json", overwrite=True)


@pytest.mark.parametrize("exists", [True, False])
def test_an_output_goes_through_a_symlink(tmp_path, exists):
    (tmp_path / "link").symlink_to("target")
    if exists:
        (tmp_path / "target").touch(0o600)
    with output_file(tmp_path / "link", "table") as file:
        file.write("new")
    assert (tmp_path / "link").is_symlink() and (tmp_path / "target").read_text() == "new"
    assert not exists or (tmp_path / "target").stat().st_mode & 0o777 == 0o600


def test_an_output_goes_into_a_pipe(tmp_path):
    pipe = tmp_path / "pipe"
    os.mkfifo(pipe)
    with ThreadPoolExecutor() as pool:
        read = pool.submit(pipe.read_text)
        with output_file(pipe, "table") as file:
            file.write("new")
    assert read.result() == "new" and pipe.is_fifo()


def test_an_output_to_a_redirected_stdout_joins_what_is_there(tmp_path):
    script = """
from pathlib import Path
from pipelines.outputs import output_file
with output_file(Path("/dev/stdout"), "table") as file:
    file.write("second ")
print("third")
"""
    with open(tmp_path / "log", "w") as log:
        print("first ", end="", file=log, flush=True)
        subprocess.run([sys.executable, "-c", script], stdout=log, check=True)
    assert (tmp_path / "log").read_text() == "first second third\n"
