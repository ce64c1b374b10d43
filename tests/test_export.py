import errno
import subprocess
import sys
from pathlib import Path

import pytest

from fewshot_tf import UserError, export
from fewshot_tf.exporting.publishing import publish
from tests.files import touch

ROOT = Path(__file__).parent.parent
STALLED = """
import pathlib, sys, time
from fewshot_tf.exporting.publishing import publish
publish(pathlib.Path(sys.argv[1]), lambda folder: [folder.mkdir(), print(folder, flush=True), time.sleep(99)])
"""


def test_a_run_becomes_the_next_version(tiny_run, tmp_path, capsys):
    base = tmp_path / "mine"
    (base / "9").mkdir(parents=True)
    assert export.main([str(tiny_run), "--out", str(base)]) == 0
    assert capsys.readouterr().out.endswith(f"{base / '10'}\n")
    assert (base / "10/saved_model.pb").is_file() and len(list(base.iterdir())) == 2
    assert (base / "10").stat().st_mode == (base / "9").stat().st_mode
    assert '"/models/mine"' in (tmp_path / "models.config").read_text()


def test_a_version_appears_whole_or_not_at_all(tmp_path):
    def write(folder, fault=None):
        folder.mkdir()
        assert not list(tmp_path.glob("[!.]*"))
        if fault:
            raise fault

    with pytest.raises(UserError, match="No space left"):
        publish(tmp_path, lambda folder: write(folder, OSError(errno.ENOSPC, "No space left")))
    assert not list(tmp_path.iterdir()) and publish(tmp_path, write).name == "1"


def test_mistakes(tiny_run, tmp_path, refusal):
    assert "neither a classifier nor a run" in refusal(export, tmp_path, "--out", tmp_path / "m")
    assert "is one version" in refusal(export, tiny_run, "--out", tiny_run / "saved_model")
    assert "holds other files" in refusal(export, tiny_run, "--out", tiny_run)
    assert "Drop --unknown" in refusal(export, tiny_run, "--out", tmp_path, "--unknown", "off")


def test_a_folder_of_numbered_classes_is_no_folder_of_versions(tiny_run, tmp_path, refusal):
    touch(tmp_path, "digits/0/a.png", "digits/1/a.png", "digits/2/a.png")
    assert "0 is numbered but is no version" in refusal(export, tiny_run, "--out", tmp_path / "digits")
    assert len(list(tmp_path.rglob("*"))) == 7


def test_a_write_that_fails_is_one_message(tiny_run, tmp_path, refusal):
    """A limit on a file's size stands in for a full disk."""
    resource = pytest.importorskip("resource")
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (200_000, limits[1]))
    try:
        message = refusal(export, tiny_run, "--out", tmp_path / "m")
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert "File too large. Earlier versions are intact" in message
    assert not list((tmp_path / "m").iterdir())


def test_a_killed_exports_folder_is_cleared_and_a_running_ones_is_not(tmp_path):
    with subprocess.Popen(
        [sys.executable, "-c", STALLED, tmp_path], cwd=ROOT, stdout=subprocess.PIPE
    ) as other:
        try:
            partial = Path(other.stdout.readline().decode().strip())
            publish(tmp_path, lambda folder: touch(folder, "saved_model.pb"))
            assert partial.is_dir()
        finally:
            other.kill()
    publish(tmp_path, lambda folder: touch(folder, "saved_model.pb"))
    assert sorted(entry.name for entry in tmp_path.iterdir()) == ["1", "2"]
