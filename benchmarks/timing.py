"""Timing contestants in turns, so that a busy moment slows them all alike."""

import statistics
import time
from collections.abc import Callable, Mapping


def median_seconds(
    contestants: Mapping[str, Callable[[], object]], rounds: int, warm_ups: int = 0
) -> dict[str, float]:
    seconds: dict[str, list[float]] = {name: [] for name in contestants}
    for _ in range(warm_ups + rounds):
        for name, action in contestants.items():
            start = time.perf_counter()
            action()
            seconds[name].append(time.perf_counter() - start)
    return {name: statistics.median(taken[warm_ups:]) for name, taken in seconds.items()}
