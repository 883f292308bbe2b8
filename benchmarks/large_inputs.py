"""`report` on audit logs and access lines, against audit_baseline.py."""

import gzip
import json
import shutil
import statistics
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from datetime import datetime, timedelta

from measuring import HERE, KAPI2OTEL, measure, row

BASELINE = [sys.executable, HERE / "audit_baseline.py"]
REPORT = [*KAPI2OTEL, "report", "--json", "--jobs", "1"]
QUESTIONS = {
    "where": ["report", "--json", "--where", "verb=list"],
    "redact": ["report", "--json", "--redact"],
    "csv": ["requests", "--csv"],
    "by": ["requests", "--by", "verb,resource"],
}
# Counting is so quick that a larger input is needed to see it beside the start-up.
SCALE = 3


def generate(kind, mb, folder):
    path = folder / f"{kind}-{mb}" / f"{kind}.log"
    path.parent.mkdir(exist_ok=True)
    command = [sys.executable, HERE / f"{kind}_workload.py", "--mb", str(mb), "--out", path]
    subprocess.run(command, check=True, stdout=subprocess.DEVNULL)
    return path


def mixed_day(folder, hours):
    """Two replicas' logs and audit logs and etcd's log, with everyday noise and one incident."""
    day = folder / f"day-{hours}"
    command = [sys.executable, "-m", "support.busy_day", "--out", day, "--hours", str(hours)]
    subprocess.run([*command, "--story", "disk"], check=True, cwd=HERE.parent / "tests")
    return day / "logs"


def size_of(path):
    return sum(each.stat().st_size for each in [path, *path.rglob("*")] if each.is_file())


def flooded(path):
    """Return the log with a third of its answers turned into 429."""
    flood = path.with_suffix(".flood")
    with path.open("rb") as lines, flood.open("wb") as out:
        for number, line in enumerate(lines):
            out.write(line if number % 3 else line.replace(b'"code":200', b'"code":429'))
    return flood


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


def rotated(path, size, files=20):
    """Return a folder that has so many bytes of the log as gzipped, rotated files."""
    folder = path.with_suffix(".rotated")
    folder.mkdir()
    with path.open("rb") as lines:
        for age in range(files, 0, -1):
            text = b"".join(lines.readlines(size // files))
            (folder / f"{path.name}.{age}.gz").write_bytes(gzip.compress(text, 6))
    return folder


def check_the_count(path):
    """A quick answer is worth nothing if it is wrong."""
    ours = json.loads(subprocess.check_output([*REPORT, "--quiet", path]))["load"]["requests"]
    theirs = int(subprocess.check_output([*BASELINE, path]).split()[0])
    if ours != theirs:
        sys.exit(f"report counts {ours} requests in {path.name}, and the baseline {theirs}")


def report_large_inputs(folder, mb, large_mb, rounds, release):
    tiny, audit = generate("audit", 0.03, folder), generate("audit", SCALE * mb, folder)
    access = generate("access", mb, folder)
    day, flood = mixed_day(folder, mb / 6), flooded(audit)
    check_the_count(audit)
    # Each is a command for a file, the file, and the file that says how much text it is.
    cases = {
        "baseline": (lambda path: [*BASELINE, path], audit, audit),
        "audit": (lambda path: [*REPORT, path], audit, audit),
        "access": (lambda path: [*REPORT, path], access, access),
        "day": (lambda path: [*REPORT, path], day, day),
        "flood": (lambda path: [*REPORT, path], flood, flood),
        "gzip": (lambda path: [*REPORT, path], gzipped(audit), audit),
        "CRI": (lambda path: [*REPORT, path], in_cri(audit), audit),
        "Docker": (lambda path: [*REPORT, path], in_docker(audit), audit),
    }
    cases |= {
        name: (lambda path, words=words: [*KAPI2OTEL, *words, "--jobs", "1", path], audit, audit)
        for name, words in QUESTIONS.items()
    }
    released = [*release, *REPORT[len(KAPI2OTEL) :]]
    for name in ("audit", "access", "day", "flood"):
        cases[f"released {name}"] = (lambda path: [*released, path], *cases[name][1:])
    runs = {name: [] for name in cases}
    for _ in range(rounds):
        for name in sorted(cases, key=lambda name: name.removeprefix("released ")):
            command, path, plain = cases[name]
            cpu = measure(command(path)).cpu - measure(command(tiny)).cpu
            runs[name].append(size_of(plain) / 1e6 / cpu)
    speeds = {name: statistics.median(run) for name, run in runs.items()}

    for work, name, base, target in [
        ("`report --json`, audit log", "audit", "baseline", 0.9),
        ("`report --json`, access lines", "access", "baseline", 0.26),
        ("`report --json`, a mixed day", "day", "baseline", None),
        ("`report --json`, a flood of 429s", "flood", "baseline", None),
        ("gzip against plain, audit log", "gzip", "audit", 0.5),
        ("CRI against plain, audit log", "CRI", "audit", 0.5),
        ("Docker's JSON against plain, audit log", "Docker", "audit", 0.5),
    ]:
        ratio = speeds[name] / speeds[base]
        measured = f"{ratio:.2f}x ({speeds[name]:.0f} against {speeds[base]:.0f} MB/CPU-s)"
        before = speeds.get(f"released {name}")
        met = None if target is None else ratio >= target
        row(work, f"{target}x" if target else "", measured, met, before and speeds[name] / before)
    for work, name, target in [
        ("`report --where`", "where", 1.5),
        ("`report --redact`", "redact", 2),
        ("`requests --csv`", "csv", 2.5),
        ("`requests --by`", "by", 1),
    ]:
        cost = speeds["audit"] / speeds[name]
        row(f"The cost of {work}, against `report`", f"{target}", f"{cost:.2f}", cost <= target)
    _report_episodes(folder, tiny)
    if large_mb:
        _report_scaling(audit, generate("audit", large_mb, folder))


def _report_episodes(folder, tiny):
    def cost(number):
        """Each is the failure of another webhook, two minutes after the last."""
        path = folder / f"episodes-{number}.log"
        with path.open("w") as out:
            for index in range(3 * number):
                name = f"hook-{index // 3}.example"
                at = datetime(2026, 1, 1) + timedelta(minutes=index // 3 * 2, seconds=index % 3)
                out.write(
                    f"W{at:%m%d %H:%M:%S.%f}       1 dispatcher.go:217] Failed calling webhook, "
                    f'failing closed {name}: failed calling webhook "{name}": EOF\n'
                )
        return min(measure([*REPORT, path]).cpu for _ in range(3)) - start_up

    start_up = min(measure([*REPORT, tiny]).cpu for _ in range(3))
    growth = cost(5_000) / cost(2_000)
    row("The cost of 5,000 episodes, against 2,000", "2.5", f"{growth:.1f}", growth <= 2.5)


def _report_scaling(small, large):
    two_jobs = [*KAPI2OTEL, "report", "--json", "--jobs", "2"]
    size = large.stat().st_size
    usage, scratch = _with_scratch([*two_jobs, large], large.parent)
    work = f"`report --jobs 2` on {size / 1e6:,.0f} MB of audit log"
    row(f"{work}: time", "", f"{usage.wall:.0f} s", None)
    row("The same: peak memory", "1 GB", f"{usage.peak_mb:.0f} MB", usage.peak_mb < 1000)
    row("The same: scratch space for a gigabyte", "", f"{1000 * scratch / size:.0f} MB", None)
    archive = measure([*two_jobs, rotated(large, 3 * small.stat().st_size)])
    share = archive.main_thread_cpu / archive.cpu
    row("The main thread's share of the CPU, 20 gzipped files", "25%", f"{share:.0%}", share < 0.25)


def _with_scratch(command, folder):
    """Return a command's usage, and the most bytes that its scratch folder held."""
    (scratch := folder / "scratch").mkdir()
    with ThreadPoolExecutor(1) as pool:
        running, most = pool.submit(measure, ["env", f"TMPDIR={scratch}", *command]), 0
        while not running.done():
            listing = subprocess.run(["du", "-sk", scratch], capture_output=True, text=True)
            most = max(most, 1024 * int(listing.stdout.split()[0]))
            time.sleep(0.5)
    return running.result(), most
