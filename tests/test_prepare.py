import os
import shutil
import signal
import subprocess
import sys

import numpy as np
import pytest
from PIL import Image

from fewshot_tf.prepare import main
from pipelines.preparation import open_records
from tests.synthetic import blotches

# Runs the command with a reader that reports and then stalls half way.
STALLING = """
import os, sys, time
from fewshot_tf.prepare import main
from pipelines.sources.source import PictureFile
read = PictureFile.read
def stalling(self, framing):
    if self.name == "c07/1.png":
        os.write(1, b"stalled\\n")
        time.sleep(60)
    return read(self, framing)
PictureFile.read = stalling
sys.exit(main())
"""


@pytest.fixture
def photos(tmp_path):
    chance = np.random.default_rng(0)
    for label in range(15):
        (tmp_path / f"photos/c{label:02d}").mkdir(parents=True)
        for number in range(2 + label):
            pixels = chance.integers(256, size=(8, 8, 3), dtype=np.uint8)
            Image.fromarray(pixels).save(tmp_path / f"photos/c{label:02d}/{number}.png")
    return tmp_path / "photos"


def test_the_summary_and_the_contact_sheet(photos, tmp_path, capsys):
    records = open_records(str(photos))
    first, second, *_, last = records.class_names
    shutil.copy(photos / first / "0.png", photos / last / "0.png")
    shutil.copy(photos / first / "1.png", photos / second / "1.png")
    assert main([str(photos), "--size", "16", "--sheet", str(tmp_path / "sheet.png")]) == 0
    printed = capsys.readouterr().out
    for expected in ("135 pictures in 15 classes, at 16 px", "c00 (2)", "c14 (16)", "5 train, 5 val, 5 test"):
        assert expected in printed
    assert f"across splits: 1\n  {first}/0.png (train) = {last}/0.png (test)" in printed
    assert f"across classes: 1\n  {first}/1.png (train) = {second}/1.png (train)" in printed
    with Image.open(tmp_path / "sheet.png") as sheet:
        assert sheet.height == 15 * 68 + 4


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (["--sheet", "photos/sheet.png"], "inside the data"),
        (["--sheet", "sheet.docx"], ".png or .jpg"),
        (["--out", "photos"], "inside the data"),
        (["--out", "."], "working folder"),
        (["--size", "0"], "at least 1"),
    ],
)
def test_mistakes_exit_2_and_write_nothing(photos, tmp_path, monkeypatch, capsys, flags, message):
    monkeypatch.chdir(tmp_path)
    before = sorted(tmp_path.rglob("*"))
    assert main(["photos", *flags]) == 2
    assert message in capsys.readouterr().err
    assert sorted(tmp_path.rglob("*")) == before


def test_tensorflow_is_not_imported(photos):
    command = [sys.executable, "-X", "importtime", "-m", "fewshot_tf.prepare", photos]
    imports = subprocess.run(command, capture_output=True, text=True, check=True).stderr
    assert "pipelines.writing" in imports
    assert "tensorflow" not in imports


@pytest.mark.skipif(sys.platform != "linux", reason="needs Linux's signals")
@pytest.mark.parametrize(("ending", "code"), [(signal.SIGKILL, -signal.SIGKILL), (signal.SIGINT, 130)])
def test_killed_half_way_it_leaves_no_records(photos, tmp_path, ending, code):
    flags = [str(photos), "--out", str(tmp_path / "out")]
    with subprocess.Popen(
        [sys.executable, "-c", STALLING, *flags],
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    ) as process:
        assert process.stdout.readline() == b"stalled\n"
        process.send_signal(ending)
        _, errors = process.communicate(timeout=30)
    assert process.returncode == code
    assert b"Traceback" not in errors
    assert not (tmp_path / "out").exists()
    assert main(flags) == 0
    assert sorted(os.listdir(tmp_path)) == ["out", "photos"]


def test_a_terminal_that_cannot_show_a_name_still_gets_the_summary(in_new_process, tmp_path):
    for number, name in enumerate(["crème", "林檎", "pear"]):
        (tmp_path / "photos" / name).mkdir(parents=True)
        blotches("red", number).save(tmp_path / "photos" / name / "1.png")
    done = in_new_process("prepare", tmp_path / "photos", env=os.environ | {"PYTHONIOENCODING": "ascii"})
    assert done.returncode == 0 and "cr\\xe8me" in done.stdout
