"""Peak memory of `evaluate` as the episodes grow. Needs Linux.

python -m benchmarks.memory RUN
"""

import os
import subprocess
import sys
import time


def peak_megabytes(*arguments: str) -> float:
    process = subprocess.Popen([sys.executable, "-m", *arguments], stdout=subprocess.DEVNULL)
    _, status, usage = os.wait4(process.pid, 0)
    if status:
        sys.exit(f"{arguments[0]} failed.")
    return usage.ru_maxrss * 1024 / 1e6


def main() -> None:
    peaks = []
    for episodes in (2000, 100_000):
        start = time.perf_counter()
        peaks.append(peak_megabytes("fewshot_tf.evaluate", *sys.argv[1:], "--episodes", str(episodes)))
        seconds = time.perf_counter() - start
        print(f"{episodes:7,} episodes: {peaks[-1]:.0f} MB, {peaks[-1] / peaks[0]:.2f}×, {seconds:.0f} s")


if __name__ == "__main__":
    main()
