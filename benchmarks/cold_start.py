"""`predict` on one photo from a cold start, beside importing TensorFlow alone.

python -m benchmarks.cold_start CLASSIFIER PHOTO
"""

import subprocess
import sys

from benchmarks.timing import median_seconds

ROUNDS = 3


def python(*arguments: str) -> None:
    subprocess.run([sys.executable, *arguments], check=True, capture_output=True)


def main() -> None:
    contestants = {
        "import": lambda: python("-c", "import tensorflow"),
        "predict": lambda: python("-m", "fewshot_tf.predict", *sys.argv[1:]),
    }
    bare, whole = median_seconds(contestants, ROUNDS).values()
    print(f"median of {ROUNDS}: import {bare:.1f} s, predict {whole:.1f} s, {whole - bare:+.1f} s")


if __name__ == "__main__":
    main()
