"""What macOS and Windows lack: `fork`, and some of `os`."""

import subprocess
import sys

from tests.synthetic import blotches

# A script as people write them, with no `if __name__ == "__main__"`.
SCRIPT = """
import multiprocessing, os, sys
import numpy as np
from pipelines import workers
from pipelines.preparation import open_records
multiprocessing.set_start_method("spawn")
for name in ("fork", "pread"):
    vars(os).pop(name, None)
workers.usable_cores = lambda: 2
records = open_records(sys.argv[1])
print(records.read(np.arange(len(records))).shape)
"""


def test_a_plain_script_prepares_and_reads_records_where_processes_are_spawned(tmp_path, monkeypatch):
    for number in range(15):
        (tmp_path / f"photos/{number}").mkdir(parents=True)
        blotches("red", number).save(tmp_path / f"photos/{number}/1.png")
    (tmp_path / "script.py").write_text(SCRIPT)
    monkeypatch.setenv("FEWSHOT_TF_CACHE", str(tmp_path / "cache"))
    command = [sys.executable, tmp_path / "script.py", tmp_path / "photos"]
    assert subprocess.check_output(command, text=True, timeout=100) == "(15, 84, 84, 3)\n"
