"""`fit` and `predict` with the default backbone, beside an earlier release: time, memory and size.

python -m benchmarks.predict RELEASE EXAMPLES PHOTOS [--count N] [--rounds N]

RELEASE is a checkout of the earlier release. Each command is a new process with an empty cache, and the
releases take turns. The processor's time is what is compared, so that a busy machine favours neither.
"""

import argparse
import os
import statistics
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import NamedTuple

from pipelines.walk import picture_files


class Cost(NamedTuple):
    seconds: float
    gigabytes: float


def command_cost(checkout: Path, verb: str, *arguments: object) -> Cost:
    with tempfile.TemporaryDirectory() as cache:
        environment = os.environ | {"PYTHONPATH": str(checkout), "FEWSHOT_TF_CACHE": cache}
        command = [sys.executable, "-m", f"fewshot_tf.{verb}", *map(str, arguments)]
        process = subprocess.Popen(command, cwd=cache, env=environment, stdout=subprocess.DEVNULL)
        _, status, usage = os.wait4(process.pid, 0)
    if status:
        sys.exit(f"{verb} failed in {checkout}.")
    return Cost(usage.ru_utime + usage.ru_stime, usage.ru_maxrss * 1024 / 1e9)


def race(models: dict[Path, Path], photos: list[Path], rounds: int) -> None:
    """`models` has each checkout's classifier, with this checkout's first."""
    seconds: dict[Path, list[float]] = {checkout: [] for checkout in models}
    for _ in range(rounds):
        for checkout, model in models.items():
            seconds[checkout].append(command_cost(checkout, "predict", model, *photos).seconds)
    ours, earlier = map(statistics.median, seconds.values())
    print(
        f"predict on {len(photos)}: {ours:.1f} s, earlier {earlier:.1f} s, {earlier / ours:.2f}×", flush=True
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    for name in ("release", "examples", "photos"):
        parser.add_argument(name, type=lambda given: Path(given).resolve())
    parser.add_argument("--count", type=int, default=300)
    parser.add_argument("--rounds", type=int, default=1)
    arguments = parser.parse_args()
    photos = picture_files(arguments.photos)[: arguments.count]
    with tempfile.TemporaryDirectory() as scratch:
        models = {Path.cwd(): Path(scratch, "ours"), arguments.release: Path(scratch, "earlier")}
        for checkout, model in models.items():
            cost = command_cost(checkout, "fit", arguments.examples, "--out", model)
            megabytes = sum(file.stat().st_size for file in model.iterdir()) / 1e6
            print(
                f"fit, {model.name}: {cost.seconds:.0f} s, {cost.gigabytes:.1f} GB, saves {megabytes:.0f} MB"
            )
        race(models, photos[:1], rounds=3)
        race(models, photos, arguments.rounds)


if __name__ == "__main__":
    main()
