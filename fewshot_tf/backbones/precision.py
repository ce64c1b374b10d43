"""Whether bfloat16 pays on this machine. Without instructions for it, it is slower than float32."""

from pathlib import Path

FIRST_GPU_WITH_BFLOAT16 = (8, 0)


def has_fast_bfloat16(gpus: list[dict], beside_own_kernels: bool = False) -> bool:
    """`gpus` are TensorFlow's details of those that will be used; with none, the CPU is.

    AVX-512's bfloat16 halves a convolution's time at best, which is less than our float32 kernels save.
    """
    if gpus:
        return all(gpu.get("compute_capability", (0, 0)) >= FIRST_GPU_WITH_BFLOAT16 for gpu in gpus)
    fast = {"amx_bf16"} if beside_own_kernels else {"amx_bf16", "avx512_bf16"}
    cpu_info = Path("/proc/cpuinfo")
    return cpu_info.exists() and not fast.isdisjoint(cpu_info.read_text().split())
