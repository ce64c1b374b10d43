"""Where training runs, and in what precision."""

import shutil
from dataclasses import dataclass

import tensorflow as tf

from fewshot_tf.backbones import BACKBONES
from fewshot_tf.backbones.precision import has_fast_bfloat16
from fewshot_tf.config.cluster import read_cluster
from fewshot_tf.config.strategy import choose_strategy
from fewshot_tf.kernels.library import are_available
from fewshot_tf.training.worker_group import WorkerGroup
from pipelines.errors import UserError
from pipelines.progress import log


@dataclass(frozen=True)
class Devices:
    strategy: tf.distribute.Strategy
    precision: str
    xla: bool
    workers: WorkerGroup
    names: str
    own_kernels: bool

    @property
    def replicas(self) -> int:
        return self.strategy.num_replicas_in_sync

    def refuse_unequal_shares(self, **counts: int) -> None:
        for name, count in counts.items():
            if count % self.replicas:
                nearest = max(1, round(count / self.replicas)) * self.replicas
                raise UserError(
                    f"`{name}={count}` cannot be divided among {self.replicas} devices. The nearest that "
                    f"can is {nearest}; a run that has begun needs devices that divide its value."
                )


def choose_devices(
    precision: str = "auto", xla: str = "auto", cpu_devices: int = 0, backbone: str = "conv4-64"
) -> Devices:
    """Every GPU of every worker, or their CPUs. Call it before TensorFlow first computes."""
    strategy = choose_strategy(cpu_devices)
    gpus = [] if cpu_devices else tf.config.list_physical_devices("GPU")
    if not (gpus or cpu_devices) and shutil.which("nvidia-smi"):
        log.warning(
            "An NVIDIA driver is installed, but TensorFlow finds no GPU, so this runs on the CPU. "
            "Install CUDA's libraries with: pip install '.[gpu]'"
        )
    if xla == "on" and strategy.num_replicas_in_sync > 1:
        raise UserError('XLA cannot compile the exchange between several devices. Drop `xla="on"`.')
    details = [tf.config.experimental.get_device_details(gpu) for gpu in gpus]
    has_one_gpu = len(gpus) == 1 and strategy.num_replicas_in_sync == 1
    compiles = xla == "on" or (xla == "auto" and has_one_gpu)
    is_trained_here = backbone in BACKBONES and not BACKBONES[backbone].pretrained
    own_kernels = is_trained_here and not compiles and are_available()
    if precision == "auto":
        precision = "bfloat16" if has_fast_bfloat16(details, own_kernels) else "float32"
    gpu_names = ", ".join(gpu.get("device_name", "a GPU") for gpu in details)
    return Devices(
        strategy=strategy,
        precision=precision,
        xla=compiles,
        workers=WorkerGroup(strategy, read_cluster()),
        names=gpu_names or "the CPU",
        own_kernels=own_kernels,
    )
