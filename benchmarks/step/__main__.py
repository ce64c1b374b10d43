"""Time one training step, input included. The contestants are processes that take turns.

python -m benchmarks.step [WORKLOAD…] [--torch PYTHON] [--data D]
"""

import argparse
import os
import statistics
import subprocess
import sys
from typing import NamedTuple

from benchmarks.step.workloads import MATMUL_SIDE, WORKLOADS, workload_config
from fewshot_tf.backbones.precision import has_fast_bfloat16
from fewshot_tf.reproduction.cost import training_flop
from fewshot_tf.runs.folder import records_for
from fewshot_tf.training.devices import choose_devices

# glibc keeps large blocks instead of handing them back, which spares PyTorch the page faults.
KEEP_MEMORY = {"MALLOC_MMAP_THRESHOLD_": str(2**31 - 1), "MALLOC_TRIM_THRESHOLD_": str(2**36)}


class Contestant(NamedTuple):
    title: str
    framework: str
    kind: str
    precision: str


def contestants(workload: str, precision: str) -> list[Contestant]:
    """Ours first. PyTorch runs in each precision that the processor suits, whichever ours takes."""
    ours = Contestant("fewshot-tf", "keras", "ours", precision)
    precisions = ["float32", "bfloat16"] if has_fast_bfloat16([]) else ["float32"]
    tuned = [
        *(Contestant("PyTorch, tuned", "torch", "tuned", each) for each in precisions),
        Contestant("PyTorch, tuned and compiled", "torch", "compiled", precisions[-1]),
    ]
    if workload != "melr":
        return [ours, *tuned]
    everyone = [
        ours,
        ours._replace(title="fewshot-tf, batch preloaded", kind="preloaded"),
        Contestant("fewshot-tf, without its kernels", "keras", "builtin", precisions[-1]),
        Contestant("plain Keras", "keras", "plain", "float32"),
        Contestant("PyTorch as FEAT configures it", "torch", "feat", "float32"),
        *tuned,
        *(Contestant("floor", f, "matmul", p) for f in ("keras", "torch") for p in precisions),
    ]
    return list(dict.fromkeys(everyone))


def start(contestant: Contestant, workload: str, flags: argparse.Namespace) -> subprocess.Popen[str]:
    _, framework, kind, precision = contestant
    python = flags.torch if framework == "torch" else sys.executable
    environment = {"TF_CPP_MIN_LOG_LEVEL": "3", **os.environ}
    if framework == "torch" and kind != "feat":
        environment |= KEEP_MEMORY
    if kind == "builtin":
        environment["FEWSHOT_TF_KERNELS"] = "0"
    command = [python, "-m", f"benchmarks.step.in_{framework}", workload, flags.data, kind, precision]
    return subprocess.Popen(
        command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True, env=environment
    )


def turn(process: subprocess.Popen[str], steps: int | None) -> float:
    """Seconds a step. Without `steps`, wait for the warm-up."""
    assert process.stdin and process.stdout
    if steps:
        print(steps, file=process.stdin, flush=True)
    return float(process.stdout.readline() or sys.exit(f"{process.args!r} failed."))


def race(workload: str, flags: argparse.Namespace) -> None:
    config = workload_config(workload, flags.data, precision=flags.precision)
    records_for(config)
    everyone = [
        c
        for c in contestants(workload, choose_devices(flags.precision).precision)
        if c.kind not in flags.without
    ]
    processes = {c: start(c, workload, flags) for c in everyone if flags.torch or c.framework == "keras"}
    try:
        for process in processes.values():
            turn(process, None)
        rounds = [
            {c: turn(process, flags.steps) for c, process in processes.items()} for _ in range(flags.rounds)
        ]
    finally:
        for process in processes.values():
            process.kill()
    shape = config.train_shape
    pictures = config.pretrain_batch if workload == "pretraining" else shape.way * shape.pictures_per_class
    print(f"{workload}, {pictures} pictures; median of {flags.rounds} turns of {flags.steps} steps")
    times = {c: sorted(1000 * each[c] for each in rounds) for c in processes}
    ours = statistics.median(times[everyone[0]])
    for (title, _, kind, precision), taken in times.items():
        if kind != "matmul":
            median, spread = statistics.median(taken), f"({taken[0]:.0f} to {taken[-1]:.0f})"
            print(f"  {title:<32}{precision:<10}{median:6.0f} ms {spread:<16}{median / ours:5.2f}×")
    for precision in sorted({c.precision for c in times if c.kind == "matmul"}):
        fastest = min(taken[0] for c, taken in times.items() if c[2:] == ("matmul", precision))
        rate = 2 * MATMUL_SIDE**3 / fastest
        floor = pictures * training_flop(config.backbone, config.size) / rate
        title = f"floor at {rate / 1e6:.0f} GFLOP/s"
        print(f"  {title:<32}{precision:<10}{floor:6.0f} ms {'':<16}{floor / ours:5.2f}×")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("workloads", nargs="*", help=f"default: {', '.join(WORKLOADS)}")
    parser.add_argument("--torch", metavar="PYTHON", help="an interpreter that has PyTorch and this project")
    parser.add_argument("--data", default="demo")
    parser.add_argument("--precision", default="auto", choices=("auto", "float32", "bfloat16"))
    slow = ("compiled", "feat", "plain", "preloaded", "builtin")
    parser.add_argument("--without", nargs="+", default=(), choices=slow, help="contestants to leave out")
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--steps", type=int, default=5)
    flags = parser.parse_args()
    for workload in flags.workloads or WORKLOADS:
        race(workload, flags)


if __name__ == "__main__":
    main()
