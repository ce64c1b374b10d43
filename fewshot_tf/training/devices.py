"""Where training runs, and in what precision."""

import dataclasses
from dataclasses import dataclass
from pathlib import Path

import tensorflow as tf

from fewshot_tf.runs.config import Config
from fewshot_tf.training.cluster import read_cluster
from fewshot_tf.training.team import Team
from pipelines.errors import UserError
from pipelines.progress import log

FIRST_GPU_WITH_BFLOAT16 = (8, 0)


@dataclass(frozen=True)
class Devices:
    strategy: tf.distribute.Strategy
    precision: str
    xla: bool
    team: Team

    @property
    def replicas(self) -> int:
        return self.strategy.num_replicas_in_sync


def choose_devices(config: Config) -> Devices:
    """Every GPU of every worker, or their CPUs. Call it before TensorFlow first computes."""
    cluster = read_cluster()
    if cluster.workers > 1 and config.cpu_devices:
        raise UserError("--cpu-devices is for one process. Drop it, or unset TF_CONFIG.")
    gpus = [] if config.cpu_devices else tf.config.list_physical_devices("GPU")
    _configure(gpus, config.cpu_devices)
    names = [f"CPU:{n}" for n in range(config.cpu_devices)] or [f"GPU:{n}" for n in range(len(gpus))]
    if cluster.workers > 1:
        log.info("Waiting for all %d workers.", cluster.workers)
        strategy = tf.distribute.MultiWorkerMirroredStrategy()
    elif len(names) > 1:
        strategy = tf.distribute.MirroredStrategy(names)
    else:
        strategy = (
            tf.distribute.OneDeviceStrategy(names[0]) if config.cpu_devices else tf.distribute.get_strategy()
        )
    if config.xla == "on" and strategy.num_replicas_in_sync > 1:
        raise UserError("XLA cannot compile the exchange between several devices. Drop --xla on.")
    precision = config.precision
    if precision == "auto":
        precision = "bfloat16" if _has_fast_bfloat16(gpus) else "float32"
    one_gpu = len(gpus) == strategy.num_replicas_in_sync == 1
    xla = config.xla == "on" or (config.xla == "auto" and one_gpu)
    return Devices(strategy, precision, xla, Team(strategy, cluster))


def fitted_to(devices: Devices, config: Config) -> Config:
    """The config with its `tasks` settled, refused if the devices cannot share a step equally."""
    replicas = devices.replicas
    config = dataclasses.replace(config, tasks=config.tasks or replicas)
    shared = {
        "--tasks": config.tasks,
        "--pretrain-batch": config.pretrain_batch if config.pretrain_steps else 0,
    }
    for flag, count in shared.items():
        if count % replicas:
            nearest = max(1, round(count / replicas)) * replicas
            raise UserError(
                f"{flag} {count} cannot be divided among {replicas} devices. The nearest that can is "
                f"{nearest}; a run that has begun keeps its value, and needs devices that divide it."
            )
    return config


def _configure(gpus: list[tf.config.PhysicalDevice], cpu_devices: int) -> None:
    try:
        for gpu in gpus:
            tf.config.experimental.set_memory_growth(gpu, True)
        if cpu_devices > 1:
            cpu = tf.config.list_physical_devices("CPU")[0]
            tf.config.set_logical_device_configuration(
                cpu, [tf.config.LogicalDeviceConfiguration()] * cpu_devices
            )
    except RuntimeError as error:  # TensorFlow has started, and its devices are fixed
        if cpu_devices > len(tf.config.list_logical_devices("CPU")):
            raise UserError(
                "--cpu-devices must be set before TensorFlow computes. Use a new process."
            ) from error


def _has_fast_bfloat16(gpus: list[tf.config.PhysicalDevice]) -> bool:
    """Without instructions for it, bfloat16 is slower than float32."""
    if gpus:
        details = [tf.config.experimental.get_device_details(gpu) for gpu in gpus]
        return all(d.get("compute_capability", (0, 0)) >= FIRST_GPU_WITH_BFLOAT16 for d in details)
    cpu_info = Path("/proc/cpuinfo")
    return cpu_info.exists() and not {"avx512_bf16", "amx_bf16"}.isdisjoint(cpu_info.read_text().split())
