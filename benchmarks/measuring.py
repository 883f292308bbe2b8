"""Running a program for its CPU time and memory, and printing a row of the table."""

import subprocess
import sys
import time
from pathlib import Path
from typing import NamedTuple

HERE = Path(__file__).parent
KAPI2OTEL = [sys.executable, "-m", "kapi2otel"]
LAST_RELEASE = "a3dd8a8"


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


def install_the_last_release(folder):
    """Return its command. Each release has been a little slower, so each is held to the last."""
    source, environment = folder / "release", folder / "release-environment"
    subprocess.run(["git", "clone", "--quiet", HERE.parent, source], check=True)
    subprocess.run(["git", "-C", source, "checkout", "--quiet", LAST_RELEASE], check=True)
    subprocess.run([sys.executable, "-m", "venv", environment], check=True)
    python = environment / "bin" / "python"
    pip = [python, "-m", "pip", "install", "--quiet", "--disable-pip-version-check"]
    subprocess.run([*pip, source], check=True)
    return [python, "-m", "kapi2otel"]


def row(work, target, measured, met, against_the_release=None):
    release = "" if against_the_release is None else f"{against_the_release:.2f}x"
    verdict = "" if met is None else "yes" if met else "NO"
    print(f"| {work} | {target} | {measured} | {verdict} | {release} |")
    sys.stdout.flush()
