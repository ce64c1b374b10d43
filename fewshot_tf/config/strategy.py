"""The distribution strategy. TensorFlow fixes its devices when it first computes, so this comes before."""

import functools

import tensorflow as tf

from fewshot_tf.config.cluster import read_cluster
from pipelines.errors import UserError
from pipelines.progress import log


def choose_strategy(cpu_devices: int = 0) -> tf.distribute.Strategy:
    """Over every GPU of every worker, or their CPUs, or this many logical CPU devices."""
    workers = read_cluster().workers
    if workers > 1 and cpu_devices:
        raise UserError("`cpu_devices` is for one process. Drop it, or unset TF_CONFIG.")
    if cpu_devices > 1:
        _split_cpu(cpu_devices)
    names = [f"CPU:{n}" for n in range(cpu_devices)]
    names = names or [f"GPU:{n}" for n, _ in enumerate(tf.config.list_physical_devices("GPU"))]
    if workers > 1:
        return _joined(workers)
    if len(names) > 1:
        return tf.distribute.MirroredStrategy(names)
    return tf.distribute.OneDeviceStrategy(names[0]) if cpu_devices else tf.distribute.get_strategy()


@functools.cache
def _joined(workers: int) -> tf.distribute.Strategy:
    log.info("Waiting for all %d workers.", workers)
    return tf.distribute.MultiWorkerMirroredStrategy()


def _split_cpu(count: int) -> None:
    try:
        cpu = tf.config.list_physical_devices("CPU")[0]
        tf.config.set_logical_device_configuration(cpu, [tf.config.LogicalDeviceConfiguration()] * count)
    except RuntimeError as error:  # TensorFlow has started
        if count > len(tf.config.list_logical_devices("CPU")):
            raise UserError(
                "`cpu_devices` must be set before TensorFlow computes. Use a new process."
            ) from error
