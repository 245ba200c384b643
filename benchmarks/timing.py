"""Measurement and output helpers for the benchmarks."""

import os
import subprocess
import sys
import time
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

SLRPIPE = [sys.executable, "-m", "slrpipe"]


class Cost(NamedTuple):
    seconds: float
    megabytes: float  # the peak resident set size of the largest process

    def __str__(self) -> str:
        return f"{self.seconds:.2f} s, {self.megabytes:.0f} MB"


def measure_command(*command: object, repeat_count: int = 1, exit_codes: tuple[int, ...] = (0,)) -> Cost:
    """Run `command` in a new process `repeat_count` times, and return the cost of the run with the median time."""
    costs = []
    for _ in range(repeat_count):
        start_time = time.perf_counter()
        process = subprocess.Popen(list(map(str, command)), stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
        _, status, usage = os.wait4(process.pid, 0)
        process.returncode = os.waitstatus_to_exitcode(status)
        if process.returncode not in exit_codes:
            raise SystemExit(f"exit code {process.returncode}: {' '.join(map(str, command[:8]))}")
        costs.append(Cost(time.perf_counter() - start_time, usage.ru_maxrss / 1024))
    return sorted(costs)[repeat_count // 2]


def measure_seconds(function: Callable[[], object], repeat_count: int = 1) -> float:
    """Return the median wall time of `repeat_count` calls."""
    durations = []
    for _ in range(repeat_count):
        start_time = time.perf_counter()
        function()
        durations.append(time.perf_counter() - start_time)
    return sorted(durations)[repeat_count // 2]


def print_row(*cells: object) -> None:
    """Print one row of a Markdown table."""
    print("|", " | ".join(map(str, cells)), "|", flush=True)


def print_machine() -> None:
    model_line = next(line for line in Path("/proc/cpuinfo").read_text().splitlines() if "model name" in line)
    print(f"{model_line.partition(':')[2].strip()}, {len(os.sched_getaffinity(0))} cores")
