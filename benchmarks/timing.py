"""Measuring time and memory."""

import os
import resource
import shlex
import subprocess
import sys
import time
from collections.abc import Callable, Sequence
from pathlib import Path


def race(sides: Sequence[Callable[[], object]], questions: int, runs: int) -> list[float]:
    """Each side's best rate in questions/s. They take turns, after one warm-up each."""
    seconds: list[list[float]] = [[] for _ in sides]
    for _ in range(runs + 1):
        for work, times in zip(sides, seconds, strict=True):
            start = time.perf_counter()
            work()
            times.append(time.perf_counter() - start)
    return [questions / min(times[1:]) for times in seconds]


def peak_gigabytes(usage: resource.struct_rusage) -> float:
    return usage.ru_maxrss * (1 if sys.platform == "darwin" else 1024) / 1e9


def timed(command: str, folder: Path) -> str:
    """Its time, and its peak memory with the mapped shards."""
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    start = time.perf_counter()
    process = subprocess.Popen(
        shlex.split(command), cwd=folder, stdout=subprocess.DEVNULL, env=os.environ | {"PATH": path}
    )
    _, status, usage = os.wait4(process.pid, 0)
    if status:
        sys.exit(f"{command} failed")
    return f"{time.perf_counter() - start:6.1f} s {peak_gigabytes(usage):5.2f} GB"
