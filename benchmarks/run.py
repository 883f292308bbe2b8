"""Measure kapi2otel against the baseline, and print the table in docs/performance.md.

Linux only: memory and CPU time come from wait4. Exits with 1 if a program lost anything; a missed
target is reported, not an error.
"""

import argparse
import gzip
import os
import platform
import re
import shutil
import statistics
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import NamedTuple

from kept_store import report_kept_store
from large_inputs import report_large_inputs
from measuring import HERE, KAPI2OTEL, install_the_last_release, measure, row
from sink import Sink

FIXTURES = HERE.parent / "tests" / "fixtures" / "captures"
BASELINE = [sys.executable, HERE / "baseline.py"]
HEAVY_IMPORT = re.compile(r"\| +(grpc|lark|opentelemetry\.sdk)$", re.MULTILINE)


class Log(NamedTuple):
    path: Path
    mb: float  # of plain text
    spans: int
    records: int


def own_samples(folder):
    """Write the fixtures' entries that the baseline and the generator can both handle."""
    text = gzip.decompress((FIXTURES / "1.30.3-text-v0/apiserver.log.gz").read_bytes()).decode()
    text = re.sub(r",user-agent:.*,verb:", ",user-agent:kubelet/v1.30.3 (linux/amd64),verb:", text)
    entries = re.split(r"(?m)^(?=[IWEF]\d{4} |\{)", text)
    path = folder / "sample.log"
    path.write_text("".join(entry for entry in entries if not entry.startswith("{")))
    return [path]


def generate(samples, kind, mb, folder):
    path = folder / f"{kind}-{mb}.log"
    command = [sys.executable, HERE / "workload.py", *samples, "--kind", kind, "--mb", str(mb)]
    subprocess.run([*command, "--out", path], check=True, stdout=subprocess.DEVNULL)
    spans = records = 0
    with path.open() as lines:
        for line in lines:
            if line.startswith("Trace["):
                spans += 1  # a step, a nested trace, or the END that stands for the block
            else:
                records += "] Trace[" not in line
    return Log(path, path.stat().st_size / 1e6, spans, records)


def reshaped(log, form):
    path = log.path.with_suffix(f".{form}")
    with log.path.open("rb") as lines, path.open("wb") as out:
        if form == "gzip":
            with gzip.open(out, "wb", compresslevel=6) as packed:
                shutil.copyfileobj(lines, packed)
        elif form == "collapsed":
            out.writelines(b" ".join(line.split()) + b" " for line in lines)
        else:
            for line in lines:
                if not line.startswith(b"Trace["):
                    stamp = b"2026-%b-%bT%b000Z stderr F " % (line[1:3], line[3:5], line[6:21])
                out.write(stamp + line)
    return log._replace(path=path)


class Bench:
    def __init__(self, tiny, rounds, release):
        self._release = release
        self._sink, self._tiny, self._rounds = Sink(), tiny, rounds

    def baseline(self, log):
        return self._deliver([*BASELINE, log.path, self._sink.url], log.spans, log.records)

    def send_as_released(self, log, *flags):
        return self.send(log, *flags, program=self._release)

    def send(self, log, *flags, program=KAPI2OTEL):
        command = [*program, "send", log.path, "--endpoint", self._sink.url, *flags]
        return self._deliver(command, log.spans, log.records)

    def _deliver(self, command, spans, records):
        usage = measure(command)
        if (arrived := self._sink.take_counts()) != (spans, records):
            sys.exit(f"{command}: expected {(spans, records)} spans and records, got {arrived}")
        return usage

    def speeds(self, cases):
        """Run the cases in turn. Return each one's median MB per CPU-second and per second."""
        runs = {name: [] for name in cases}
        for _ in range(self._rounds):
            for name, (program, log, *flags) in cases.items():
                start_up, whole = program(self._tiny, *flags), program(log, *flags)
                mb = log.mb - self._tiny.mb
                runs[name].append(
                    (mb / (whole.cpu - start_up.cpu), mb / (whole.wall - start_up.wall))
                )
        return {
            name: [*map(statistics.median, zip(*run, strict=True))] for name, run in runs.items()
        }


def report_speed(bench, logs):
    one = ("--jobs", "1")
    typical = logs["typical"]
    forms = {
        form: (bench.send, reshaped(typical, form), *one) for form in ("CRI", "gzip", "collapsed")
    }
    speeds = bench.speeds(
        {
            "baseline typical": (bench.baseline, logs["typical baseline"]),
            "typical": (bench.send, typical, *one),
            "released typical": (bench.send_as_released, typical, *one),
            "two jobs": (bench.send, typical, "--jobs", "2"),
            "baseline incident": (bench.baseline, logs["incident baseline"]),
            "incident": (bench.send, logs["incident"], *one),
            "released incident": (bench.send_as_released, logs["incident"], *one),
        }
        | forms
    )
    for work, name, base, target in [
        ("`send --jobs 1`, typical", "typical", "baseline typical", 7.5),
        ("`send --jobs 1`, incident", "incident", "baseline incident", 4.2),
    ]:
        ours, theirs = speeds[name][0], speeds[base][0]
        measured = f"{ours / theirs:.1f}x ({ours:.1f} against {theirs:.2f} MB/CPU-s)"
        released = speeds[f"released {name}"][0]
        row(work, f"{target}x", measured, ours / theirs >= target, ours / released)
    two, single = speeds["two jobs"][1], speeds["typical"][1]
    measured = f"{two / single:.2f}x ({two:.1f} against {single:.1f} MB/s)"
    row("`--jobs 2` against `--jobs 1`, typical, wall time", "1.5x", measured, two / single >= 1.5)
    for form in forms:
        share = speeds[form][0] / speeds["typical"][0]
        row(f"{form} against plain, typical", "0.5x", f"{share:.2f}x", share >= 0.5)


def report_memory(bench, small, large):
    def peak(command, log):
        if command == "send":
            return bench.send(log).peak_mb
        outputs = ["-o", os.devnull, "--logs-output", "-"] if command == "convert" else []
        return measure([*KAPI2OTEL, command, log.path, *outputs]).peak_mb

    cases = [(command, "", small, large) for command in ("send", "convert", "show")]
    cases.append(("send", ", collapsed", *(reshaped(log, "collapsed") for log in (small, large))))
    for command, form, less, more in cases:
        low, high = peak(command, less), peak(command, more)
        measured = f"{high:.0f} MB ({low:.0f} MB at {small.mb:.0f} MB)"
        work = f"Peak memory at {large.mb:.0f} MB, `{command}`{form}"
        row(work, "150 MB, +20%", measured, high < 150 and high <= 1.2 * low)


def report_imports():
    for flag in ("--help", "--version"):
        command = [sys.executable, "-X", "importtime", "-m", "kapi2otel", flag]
        heavy = HEAVY_IMPORT.findall(subprocess.run(command, capture_output=True, text=True).stderr)
        row(
            f"`{flag}` imports gRPC, the SDK or Lark", "none", ", ".join(heavy) or "none", not heavy
        )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("samples", nargs="*", type=Path, help="default: the project's fixtures")
    parser.add_argument("--mb", type=float, default=30)
    parser.add_argument("--large-mb", type=float, default=300, help="for memory; 0 leaves it out")
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--audit-mb", type=float, default=2000, help="the same, for `report`")
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        samples = args.samples or own_samples(folder)
        logs = {}
        for kind in ("typical", "incident"):
            logs[kind] = generate(samples, kind, args.mb, folder)
            logs[f"{kind} baseline"] = generate(samples, kind, args.mb / 6, folder)
        release = install_the_last_release(folder)
        bench = Bench(generate(samples, "typical", 0.03, folder), args.rounds, release)
        print(f"{platform.machine()}, {os.cpu_count()} cores, Python {platform.python_version()}\n")
        print("| Work | Target | Measured | Met | Speed against the last release |")
        print("|---|---|---|---|---|")
        report_speed(bench, logs)
        report_large_inputs(folder, args.mb, args.audit_mb, args.rounds, release)
        report_kept_store(folder, 10 * args.mb, args.rounds)
        report_imports()
        if args.large_mb:
            large = generate(samples, "typical", args.large_mb, folder)
            report_memory(bench, logs["typical"], large)


if __name__ == "__main__":
    main()
