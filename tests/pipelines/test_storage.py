import errno
import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from pipelines.errors import UserError
from pipelines.storage import output_file, remove_partials, replacing


@pytest.mark.parametrize("can_undo", [True, False])
def test_a_failed_second_rename_keeps_the_old_folder(tmp_path, monkeypatch, can_undo):
    def failing(*_):
        if not can_undo:
            monkeypatch.setattr(Path, "rename", failing)
        raise OSError(errno.EIO, "Input/output error")

    (tmp_path / "out").mkdir()
    (tmp_path / "out/old").touch()
    monkeypatch.setattr(Path, "replace", failing)
    with pytest.raises(UserError, match="Could not write") as raised, replacing(tmp_path / "out") as partial:
        partial.mkdir()
    remove_partials(tmp_path)
    [kept] = tmp_path.iterdir()
    assert (kept / "old").exists() and str(kept) in str(raised.value) and (kept.name == "out") == can_undo


@pytest.mark.parametrize("exists", [True, False])
def test_an_output_goes_through_a_symlink(tmp_path, exists):
    (tmp_path / "link").symlink_to("target")
    if exists:
        (tmp_path / "target").touch(0o600)
    with output_file(tmp_path / "link") as file:
        file.write("new")
    assert (tmp_path / "link").is_symlink() and (tmp_path / "target").read_text() == "new"
    assert not exists or (tmp_path / "target").stat().st_mode & 0o777 == 0o600


def test_an_output_goes_into_a_pipe(tmp_path):
    os.mkfifo(pipe := tmp_path / "pipe")
    with ThreadPoolExecutor() as pool:
        read = pool.submit(pipe.read_text)
        with output_file(pipe) as file:
            file.write("new")
    assert read.result() == "new" and pipe.is_fifo()


def test_an_output_to_a_redirected_stdout_joins_what_is_there(tmp_path):
    script = """
from pathlib import Path
from pipelines.storage import output_file
with output_file(Path("/dev/stdout")) as file:
    file.write("second ")
print("third")
"""
    with open(tmp_path / "log", "w") as log:
        print("first ", end="", file=log, flush=True)
        subprocess.run([sys.executable, "-c", script], stdout=log, check=True)
    assert (tmp_path / "log").read_text() == "first second third\n"
