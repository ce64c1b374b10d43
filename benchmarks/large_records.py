"""Training on 780,000 pictures in over 20,000 classes, beside a set of miniImageNet's size.

    python -m benchmarks.large_records FOLDER [make] [steps] [memory]

The synthetic records take 18 GB in FOLDER and are kept for the next run. Needs Linux.
"""

import argparse
import os
import statistics
import sys
import tempfile
import time
from pathlib import Path
from typing import NamedTuple

import numpy as np

from benchmarks.memory import peak_megabytes
from fewshot_tf.config.config import make_config
from fewshot_tf.training.samplers import make_samplers
from pipelines.framing import Framing
from pipelines.records import Records, holds_records
from pipelines.sources import PAPERS_FRAMING
from pipelines.sources.source import PictureClass, Source
from pipelines.storage import replacing
from pipelines.writing import write_records

# Classes, and pictures in each, by split.
SETS = {
    "small": {"train": (64, 600), "val": (16, 600), "test": (20, 600)},
    "large": {"train": (20_000, 38), "val": (250, 40), "test": (250, 40)},
}
ROUNDS, STEPS, WARM_UP = 5, 5, 2
TRAIN_FLAGS = ["--pretrain-steps", "10", "--steps", "20", "--episodes", "200", "--validation-episodes", "20"]


class Noise(NamedTuple):
    name: str

    def stamp(self) -> str:
        return ""

    def read(self, framing: Framing) -> np.ndarray:
        words = np.random.PCG64(list(self.name.encode())).random_raw(framing.size**2)
        return words.view(np.uint8)[: framing.size**2 * 3].reshape(framing.size, framing.size, 3)


def make(folder: Path) -> None:
    for name, splits in SETS.items():
        if holds_records(folder / name):
            continue
        classes = [
            PictureClass(f"{split}{label}", split, [Noise(f"{split}{label}/{n}") for n in range(pictures)])
            for split, (count, pictures) in splits.items()
            for label in range(count)
        ]
        if (folder / name).exists():
            sys.exit(f"{folder / name} exists and holds no records. Name an empty folder.")
        with replacing(folder / name) as partial:
            partial.mkdir()
            origin = {"benchmark": "miniimagenet", "fingerprint": ""}  # both train with the same defaults
            write_records(partial, Source(classes), PAPERS_FRAMING, False, origin)


def forget(records: Records) -> None:
    """Drop the records from the page cache, so that they are read from disk as if they did not fit."""
    for shard in records.manifest["shards"]:
        with (records.folder / shard).open("rb") as file:
            os.fsync(file.fileno())
            os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)


def steps(folder: Path) -> None:
    """One model takes turns on the two sets. The small one is read from memory, the large one from disk."""
    import keras

    from fewshot_tf.training.compiling import compile_for_meta_training
    from fewshot_tf.training.devices import choose_devices
    from fewshot_tf.training.starting_weights import new_model
    from pipelines.datasets import episode_stream

    records = {name: Records(folder / name) for name in SETS}
    for shard in records["small"].manifest["shards"]:
        (folder / "small" / shard).read_bytes()
    config = make_config(data=str(folder / "small"), method="melr", tasks=1)
    devices = choose_devices()
    with devices.strategy.scope():
        model = new_model(config)
        compile_for_meta_training(model, config, devices)
    ends: list[float] = []
    clock = keras.callbacks.LambdaCallback(
        on_train_batch_end=lambda *_, **__: ends.append(time.perf_counter())
    )
    times: dict[str, list[float]] = {name: [] for name in SETS}
    for turn in range(ROUNDS):
        forget(records["large"])
        for name in SETS:
            sampler = make_samplers(config, records[name]).train
            assert sampler is not None
            numbers = range(turn * (WARM_UP + STEPS), (turn + 1) * (WARM_UP + STEPS))
            episodes = episode_stream(records[name], sampler, numbers, config.tasks, config.augment)
            model.fit(episodes, callbacks=[clock], shuffle=False, verbose=0)
            times[name].append((ends[-1] - ends[-1 - STEPS]) / STEPS)
    print(f"A MELR step, {config.backbone}, {devices.precision}; median of {ROUNDS} turns of {STEPS} steps")
    for name, taken in times.items():
        median = statistics.median(taken)
        print(
            f"  {len(records[name]):7,} pictures, {len(records[name].classes_in('train')):6,} train classes: "
            f"{1000 * median:.0f} ms ({1000 * min(taken):.0f} to {1000 * max(taken):.0f}), "
            f"{median / statistics.median(times['small']):.2f}×"
        )


def memory(folder: Path) -> None:
    """The whole `train` command, with an empty cache."""
    with tempfile.TemporaryDirectory() as scratch:
        os.environ["FEWSHOT_TF_CACHE"] = f"{scratch}/cache"
        flags = ["--data", str(folder / "large"), *TRAIN_FLAGS, "--out", f"{scratch}/run"]
        peak = peak_megabytes("fewshot_tf.train", *flags)
    print(f"train {' '.join(TRAIN_FLAGS)} on the large set peaks at {peak / 1000:.2f} GB")


def main() -> None:
    # Memory comes before steps, since a child's peak starts from its parent's size.
    parts = {"make": make, "memory": memory, "steps": steps}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("parts", nargs="*", help="make, memory or steps (default: all three)")
    flags = parser.parse_args()
    unknown = set(flags.parts) - set(parts)
    if unknown:
        parser.error(f"unknown part: {', '.join(unknown)}")
    for name, part in parts.items():
        if name in (flags.parts or parts):
            part(flags.folder)


if __name__ == "__main__":
    main()
