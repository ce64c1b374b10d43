"""How fast records are made, against plain Pillow in the same run.

python -m benchmarks.preparation MINIIMAGENET_FOLDER
"""

import argparse
import os
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

import numpy as np
from PIL import Image, ImageOps

from pipelines.framing import Framing
from pipelines.pictures import read_picture
from pipelines.walk import picture_files
from pipelines.workers import usable_cores


def seconds(action: Callable[[], object]) -> float:
    os.sync()  # or one contestant would pay for the other's writes
    start = time.perf_counter()
    action()
    return time.perf_counter() - start


def pillow_loop(files: list[Path], out: Path | None) -> None:
    """The least that makes 84 px pixels of the files: no orientation, labels, checksums or index."""
    with open(out or os.devnull, "wb") as sink:
        for file in files:
            with Image.open(file) as picture:
                sink.write(picture.convert("RGB").resize((84, 84)).tobytes())


def time_miniimagenet(root: Path, scratch: Path, repeats: int) -> None:
    files = picture_files(root)
    for file in files:
        file.read_bytes()  # every contestant finds the files in the page cache
    records, pixels = scratch / "records", scratch / "pixels"
    command = [sys.executable, "-m", "fewshot_tf.prepare", f"miniimagenet:{root}", "--out", str(records)]
    contestants: dict[str, Callable[[], object]] = {
        "Pillow loop that keeps nothing": lambda: pillow_loop(files, None),
        "Pillow loop that writes the pixels": lambda: pillow_loop(files, pixels),
        "prepare": lambda: subprocess.run(command, check=True, capture_output=True),
        "prepare, data unchanged": lambda: subprocess.run(command, check=True, capture_output=True),
    }
    times: dict[str, list[float]] = {name: [] for name in contestants}
    for _ in range(repeats):
        for name, action in contestants.items():
            times[name].append(seconds(action))
            pixels.unlink(missing_ok=True)
        shutil.rmtree(records)
    print(
        f"{len(files):,} files, {usable_cores()} cores, median of {repeats}; prepare includes starting Python"
    )
    for name, taken in times.items():
        median = statistics.median(taken)
        ratio = f"  prepare is {median / statistics.median(times['prepare']):.2f}× as fast" * (
            "Pillow" in name
        )
        print(f"  {name:36}{median:6.2f} s ({min(taken):.2f} to {max(taken):.2f}){ratio}")


def time_large_jpegs(root: Path, scratch: Path) -> None:
    """The photo is a mosaic of real pictures, so that it is as large on disk as a phone's."""
    photo = Image.new("RGB", (4032, 3024))
    for place, file in enumerate(picture_files(root)[: 24 * 18]):
        with Image.open(file) as tile:
            photo.paste(tile.resize((168, 168)), (place % 24 * 168, place // 24 * 168))
    path = scratch / "photo.jpg"
    photo.save(path, quality=92)

    def in_full(framing: Framing) -> np.ndarray:
        with Image.open(path) as picture:
            ImageOps.exif_transpose(picture, in_place=True)
            return framing.apply(picture)

    def median_ms(action: Callable[..., object], *arguments: object) -> float:
        return 1000 * statistics.median(seconds(lambda: action(*arguments)) for _ in range(11))

    print(f"A 12-megapixel JPEG of {path.stat().st_size / 1e6:.1f} MB, one core, median of 11")
    for framing in (Framing(84), Framing(224)):
        full, reduced = median_ms(in_full, framing), median_ms(read_picture, path, framing)
        difference = np.abs(in_full(framing).astype(int) - read_picture(path, framing)).mean()
        print(
            f"  to {framing.size} px: in full {full:.0f} ms, at reduced size {reduced:.0f} ms, "
            f"{full / reduced:.1f}× as fast; pixels differ by {difference:.2f} of 255 on average"
        )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("miniimagenet", type=Path)
    parser.add_argument("--repeats", type=int, default=3)
    flags = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        time_miniimagenet(flags.miniimagenet, Path(scratch), flags.repeats)
        time_large_jpegs(flags.miniimagenet, Path(scratch))


if __name__ == "__main__":
    main()
