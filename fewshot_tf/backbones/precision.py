"""Whether bfloat16 pays on this machine. Without instructions for it, it is slower than float32."""

from pathlib import Path

FIRST_GPU_WITH_BFLOAT16 = (8, 0)


def has_fast_bfloat16(gpus: list[dict]) -> bool:
    """`gpus` are TensorFlow's details of those that will be used; with none, the CPU is."""
    if gpus:
        return all(gpu.get("compute_capability", (0, 0)) >= FIRST_GPU_WITH_BFLOAT16 for gpu in gpus)
    cpu_info = Path("/proc/cpuinfo")
    return cpu_info.exists() and not {"avx512_bf16", "amx_bf16"}.isdisjoint(cpu_info.read_text().split())
