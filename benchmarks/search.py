"""One search three times: unbroken, killed twice, and shared by two workers. Needs Linux.

python -m benchmarks.search [the flags of `python -m tuning`, without --out]
"""

import json
import os
import socket
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path


def start(folder: Path, **environment: str) -> subprocess.Popen[bytes]:
    command = [sys.executable, "-m", "tuning", *sys.argv[1:], "--out", str(folder)]
    return subprocess.Popen(
        command, stderr=subprocess.DEVNULL, stdout=subprocess.DEVNULL, env=os.environ | environment
    )


def finished_trials(process: subprocess.Popen[bytes], folder: Path) -> Iterator[int]:
    """The number of finished trials, each time that it grows."""
    known = 0
    while process.poll() is None:
        count = len(list(folder.glob("trials/*/validation-*.json")))
        if count > known:
            known = count
            yield count
        time.sleep(0.2)
    if process.returncode:
        sys.exit("The search failed. Run `python -m tuning` with these flags to see why.")


def unbroken(folder: Path) -> None:
    process = start(folder)
    status = Path(f"/proc/{process.pid}/statm")
    pages = [int(status.read_text().split()[1]) for _ in finished_trials(process, folder)]
    print("  MB after each trial:", *(round(count * os.sysconf("SC_PAGE_SIZE") / 1e6) for count in pages))


def killed_twice(folder: Path) -> None:
    for trials, pause in ((3, 5.0), (9, 0.0)):  # in the middle of a trial, and between two
        process = start(folder)
        next(count for count in finished_trials(process, folder) if count >= trials)
        time.sleep(pause)
        process.kill()
        process.wait()
    start(folder).wait()


def two_workers(folder: Path) -> None:
    with socket.create_server(("127.0.0.1", 0)) as free:
        chief = {"KERASTUNER_ORACLE_IP": "127.0.0.1", "KERASTUNER_ORACLE_PORT": str(free.getsockname()[1])}
    for process in [
        start(folder, **chief, KERASTUNER_TUNER_ID=name) for name in ("chief", "tuner0", "tuner1")
    ]:
        process.wait()


def main() -> None:
    tables = []
    with tempfile.TemporaryDirectory() as scratch:
        for way in (unbroken, killed_twice, two_workers):
            folder, began = Path(scratch, way.__name__), time.perf_counter()
            way(folder)
            tables.append(json.loads((folder / "results.json").read_text())["trials"])
            same = sum(trial in tables[0] for trial in tables[-1])
            seconds = time.perf_counter() - began
            print(
                f"{way.__name__}: {seconds:.0f} s, {same} of {len(tables[-1])} trials as unbroken", flush=True
            )


if __name__ == "__main__":
    main()
