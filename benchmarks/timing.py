"""Measuring time and memory."""

import resource
import sys
import time
from collections.abc import Callable


def race(
    baseline: Callable[[], object], ours: Callable[[], object], questions: int, runs: int
) -> tuple[float, float]:
    """Each side's best rate in questions/s. They take turns, after one warm-up each."""
    seconds: tuple[list[float], list[float]] = ([], [])
    for _ in range(runs + 1):
        for work, times in zip((baseline, ours), seconds, strict=True):
            start = time.perf_counter()
            work()
            times.append(time.perf_counter() - start)
    return questions / min(seconds[0][1:]), questions / min(seconds[1][1:])


def peak_gigabytes(usage: resource.struct_rusage) -> float:
    return usage.ru_maxrss * (1 if sys.platform == "darwin" else 1024) / 1e9
