"""Running a program for its CPU time and memory, and printing a row of the table."""

import subprocess
import sys
import time
from pathlib import Path
from typing import NamedTuple

HERE = Path(__file__).parent
KAPI2OTEL = [sys.executable, "-m", "kapi2otel"]


class Usage(NamedTuple):
    cpu: float
    wall: float
    peak_mb: float  # of the largest process
    main_thread_cpu: float


def measure(command):
    # A child's peak starts from that of its parent, so a small process is put between.
    began = time.perf_counter()
    result = subprocess.run(
        [sys.executable, "-S", HERE / "usage.py", *command], capture_output=True, text=True
    )
    wall = time.perf_counter() - began
    if result.returncode:
        sys.exit(f"{' '.join(map(str, command))} failed:\n{result.stderr}")
    cpu, peak_kib, main_thread_cpu = map(float, result.stdout.split())
    return Usage(cpu, wall, peak_kib * 1024 / 1e6, main_thread_cpu)


def row(work, target, measured, met):
    print(f"| {work} | {target} | {measured} | {'' if met is None else 'yes' if met else 'NO'} |")
    sys.stdout.flush()
