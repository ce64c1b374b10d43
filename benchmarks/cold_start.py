"""`predict` on one photo from a cold start, beside importing TensorFlow alone.

python -m benchmarks.cold_start CLASSIFIER PHOTO
"""

import statistics
import subprocess
import sys
import time

ROUNDS = 3


def main() -> None:
    commands = {"import": ["-c", "import tensorflow"], "predict": ["-m", "fewshot_tf.predict", *sys.argv[1:]]}
    times: dict[str, list[float]] = {name: [] for name in commands}
    for _ in range(ROUNDS):
        for name, command in commands.items():
            start = time.perf_counter()
            subprocess.run([sys.executable, *command], check=True, capture_output=True)
            times[name].append(time.perf_counter() - start)
    bare, whole = map(statistics.median, times.values())
    print(f"median of {ROUNDS}: import {bare:.1f} s, predict {whole:.1f} s, {whole - bare:+.1f} s")


if __name__ == "__main__":
    main()
