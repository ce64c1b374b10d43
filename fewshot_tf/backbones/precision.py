"""What this machine can compute in."""

import functools
import shutil
from pathlib import Path

FIRST_GPU_WITH_BFLOAT16 = (8, 0)
GPU_TOOLS = ("nvidia-smi", "rocm-smi")


@functools.cache
def has_gpu() -> bool:
    """Whether TensorFlow can use one. It is imported to ask only where a GPU's driver is installed."""
    if not any(map(shutil.which, GPU_TOOLS)):
        return False
    import tensorflow as tf

    return bool(tf.config.get_visible_devices("GPU"))


def has_fast_bfloat16(gpus: list[dict], beside_own_kernels: bool = False) -> bool:
    """`gpus` are TensorFlow's details of those that will be used; with none, the CPU is.

    Without instructions for it, bfloat16 is slower than float32. AVX-512's halves a convolution's time at
    best, which is less than our float32 kernels save.
    """
    if gpus:
        return all(gpu.get("compute_capability", (0, 0)) >= FIRST_GPU_WITH_BFLOAT16 for gpu in gpus)
    fast = {"amx_bf16"} if beside_own_kernels else {"amx_bf16", "avx512_bf16"}
    cpu_info = Path("/proc/cpuinfo")
    return cpu_info.exists() and not fast.isdisjoint(cpu_info.read_text().split())
