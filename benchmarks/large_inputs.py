"""`report` on audit logs and access lines, against audit_baseline.py."""

import gzip
import json
import shutil
import statistics
import subprocess
import sys

from measuring import HERE, KAPI2OTEL, measure, row

BASELINE = [sys.executable, HERE / "audit_baseline.py"]
REPORT = [*KAPI2OTEL, "report", "--json", "--jobs", "1"]
JQ = ["jq", "-c", 'select(.stage == "ResponseComplete") | [.user.username, .verb]']
DUCKDB = (
    "SET threads = 1; SELECT user.username, verb, count(*) FROM read_ndjson('{}') "
    "WHERE stage = 'ResponseComplete' GROUP BY ALL"
)
# Counting is so quick that a larger input is needed to see it beside the start-up.
SCALE = 3


def generate(kind, mb, folder):
    path = folder / f"{kind}-{mb}" / f"{kind}.log"
    path.parent.mkdir(exist_ok=True)
    command = [sys.executable, HERE / f"{kind}_workload.py", "--mb", str(mb), "--out", path]
    subprocess.run(command, check=True, stdout=subprocess.DEVNULL)
    return path


def gzipped(path):
    packed = path.with_suffix(".gz")
    with path.open("rb") as plain, gzip.open(packed, "wb", compresslevel=6) as out:
        shutil.copyfileobj(plain, out)
    return packed


def in_cri(path):
    wrapped = path.with_suffix(".cri")
    with path.open("rb") as lines, wrapped.open("wb") as out:
        for line in lines:
            stamp = line.rpartition(b'"stageTimestamp":"')[2][:27]
            out.write(stamp + b" stdout F " + line)
    return wrapped


def in_docker(path):
    wrapped = path.with_suffix(".docker")
    with path.open() as lines, wrapped.open("w") as out:
        for line in lines:
            stamp = line.rpartition('"stageTimestamp":"')[2][:27]
            record = {"log": line, "stream": "stdout", "time": stamp}
            out.write(json.dumps(record, separators=(",", ":")) + "\n")
    return wrapped


def rotated(path, files=30):
    """Return a folder that has the log as gzipped, rotated files."""
    folder = path.with_suffix(".rotated")
    folder.mkdir()
    with path.open("rb") as lines:
        for age in range(files, 0, -1):
            text = b"".join(lines.readlines(path.stat().st_size // files + 1))
            (folder / f"{path.name}.{age}.gz").write_bytes(gzip.compress(text, 6))
    return folder


def check_the_count(path):
    """A quick answer is worth nothing if it is wrong."""
    ours = json.loads(subprocess.check_output([*REPORT, "--quiet", path]))["load"]["requests"]
    theirs = int(subprocess.check_output([*BASELINE, path]).split()[0])
    if ours != theirs:
        sys.exit(f"report counts {ours} requests in {path.name}, and the baseline {theirs}")


def report_large_inputs(folder, mb, large_mb, rounds):
    tiny, audit = generate("audit", 0.03, folder), generate("audit", SCALE * mb, folder)
    access = generate("access", mb, folder)
    check_the_count(audit)
    # Each is a command for a file, the file, and the file that says how much text it is.
    cases = {
        "baseline": (lambda path: [*BASELINE, path], audit, audit),
        "audit": (lambda path: [*REPORT, path], audit, audit),
        "access": (lambda path: [*REPORT, path], access, access),
        "gzip": (lambda path: [*REPORT, path], gzipped(audit), audit),
        "CRI": (lambda path: [*REPORT, path], in_cri(audit), audit),
        "Docker": (lambda path: [*REPORT, path], in_docker(audit), audit),
    }
    if shutil.which("jq"):
        cases["jq"] = (lambda path: [*JQ, path], audit, audit)
    if shutil.which("duckdb"):
        cases["DuckDB"] = (lambda path: ["duckdb", "-c", DUCKDB.format(path)], audit, audit)
    runs = {name: [] for name in cases}
    for _ in range(rounds):
        for name, (command, path, plain) in cases.items():
            cpu = measure(command(path)).cpu - measure(command(tiny)).cpu
            runs[name].append(plain.stat().st_size / 1e6 / cpu)
    speeds = {name: statistics.median(run) for name, run in runs.items()}

    for work, name, base, target in [
        ("`report --json`, audit log", "audit", "baseline", 1.0),
        ("`report --json`, access lines", "access", "baseline", 0.3),
        ("gzip against plain, audit log", "gzip", "audit", 0.5),
        ("CRI against plain, audit log", "CRI", "audit", 0.5),
        ("Docker's JSON against plain, audit log", "Docker", "audit", 0.5),
        *((f"{name}, audit log", name, "baseline", None) for name in ("jq", "DuckDB")),
    ]:
        if name in speeds:
            ratio = speeds[name] / speeds[base]
            measured = f"{ratio:.2f}x ({speeds[name]:.0f} against {speeds[base]:.0f} MB/CPU-s)"
            row(work, f"{target}x" if target else "", measured, target and ratio >= target)
    if large_mb:
        _report_scaling(audit, generate("audit", SCALE * large_mb, folder))


def _report_scaling(small, large):
    two_jobs = [*KAPI2OTEL, "report", "--json", "--jobs", "2"]
    low, high = measure([*two_jobs, small]), measure([*two_jobs, large])
    share, size = high.own_cpu / high.cpu, f"{large.stat().st_size / 1e6:.0f} MB"
    row(f"The parent's CPU, `report --jobs 2`, {size} of audit", "10%", f"{share:.0%}", share < 0.1)
    measured = (
        f"{high.peak_mb:.0f} MB ({low.peak_mb:.0f} MB at {small.stat().st_size / 1e6:.0f} MB)"
    )
    is_flat = high.peak_mb < min(150, 1.2 * low.peak_mb)
    row(f"Peak memory at {size} of audit, `report`", "150 MB, +20%", measured, is_flat)
    archive = measure([*two_jobs, rotated(large)])
    measured = f"{archive.cpu / archive.wall:.1f} cores busy, {archive.own_cpu / archive.cpu:.0%}"
    row("The same in 30 rotated, gzipped files", "", f"{measured} in the parent", None)
