"""Fixtures' paths, and ways to run kapi2otel and look at what it made."""

import gzip
import json
import os
import shutil
import socket
import subprocess
import sys
import time
from contextlib import contextmanager
from datetime import UTC, datetime, timedelta
from pathlib import Path
from typing import NamedTuple

import pytest
from click.testing import CliRunner

import kapi2otel
from kapi2otel import cli
from kapi2otel.model.entries import Wants
from kapi2otel.model.requests import Records
from kapi2otel.options import Options
from kapi2otel.pipeline.options import View, as_they_are
from kapi2otel.pipeline.run import Run
from kapi2otel.pipeline.summary import Summary
from kapi2otel.survey.logs import find_inputs
from support.forked import run_forked

ROOT = Path(__file__).parents[2]
FIXTURES = ROOT / "tests" / "fixtures"
FORMS = FIXTURES / "forms"
CASES = FIXTURES / "cases"
FAILURES = FIXTURES / "failures"
REVIEW_CASES = FIXTURES / "review-cases"
PUBLIC_CASES = FIXTURES / "public-cases"
UPSTREAM_CASES = FIXTURES / "upstream-cases"
CHANGES = FIXTURES / "changes"
WORKLOADS = FIXTURES / "workloads"
INCIDENTS = FIXTURES / "incidents"
ETCD = FIXTURES / "etcd"
CAPTURES = sorted(path.name for path in (FIXTURES / "captures").iterdir())
EXAMPLE = ROOT / "examples" / "apiserver.log"
EXAMPLE_AUDIT = ROOT / "examples" / "audit.log"
COMMAND = [sys.executable, "-m", "kapi2otel"]
MS, SECOND = 10**6, 10**9


def capture(name, file="apiserver.log"):
    return FIXTURES / "captures" / name / f"{file}.gz"


def capture_text(name, file="apiserver.log"):
    return gzip.decompress(capture(name, file).read_bytes()).decode()


def samples():
    folder = ROOT.parent / "shared" / "samples"
    if not folder.is_dir():
        pytest.skip("the production samples are not part of the repository")
    return sorted(folder.iterdir())


def program(name):
    """Return the path of a program that only CI is sure to have."""
    path = shutil.which(name)
    if path is None:
        (pytest.fail if os.environ.get("CI") else pytest.skip)(f"{name} is not installed")
    return path


def at(text):
    """Return the nanoseconds of an ISO time, which is in UTC unless it says otherwise."""
    moment = datetime.fromisoformat(text)
    since = moment.replace(tzinfo=moment.tzinfo or UTC) - datetime(1970, 1, 1, tzinfo=UTC)
    return since // timedelta(microseconds=1) * 1000


class Read(NamedTuple):
    traces: list
    records: list

    def spans(self, kind=None):
        spans = [span for trace in self.traces for span in trace.spans]
        return [span for span in spans if kind in (None, span.attributes["kapi2otel.kind"])]

    def unparsed(self):
        return [record for record in self.records if "kapi2otel.unparsed" in record.attributes]

    def shape(self):
        """Everything about the spans that must not depend on how the log was stored."""
        return sorted(
            (trace.trace_id, span.span_id, span.parent_id or "", span.name, span.start, span.end)
            for trace in self.traces
            for span in trace.spans
        )


def read(*inputs, **options):
    items = list(kapi2otel.read_log(*inputs, **options))
    traces = [item for item in items if isinstance(item, kapi2otel.Trace)]
    return Read(traces, [item for item in items if isinstance(item, kapi2otel.LogRecord)])


def records_of(*inputs, wants=None, **options):
    """Return what the stages hand to a command, as one batch."""
    options, summary, whole = Options(**options), Summary(lambda text: None), Records()
    found = find_inputs(list(map(str, inputs)), options, summary.notify)
    for output in Run(found, options, View(wants or Wants(), as_they_are), summary).outputs():
        for records in output.products:
            whole.requests += records.requests
            whole.logs += records.logs
    whole.counts = summary.counts
    return whole


def invoke(*arguments, code=0):
    """Run a command in this process, which is far quicker, and return what it printed."""
    result = CliRunner().invoke(
        cli.kapi2otel, list(map(str, arguments)), standalone_mode=False, catch_exceptions=False
    )
    assert result.return_value == code, result.stderr
    return result


def report(*arguments):
    return json.loads(invoke("report", *arguments, "--json", "--jobs", 1).stdout)


def write(folder, content, name="apiserver.log"):
    path = folder / name
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(content if isinstance(content, bytes) else content.encode())
    return path


def run(*arguments, code=0, env=None, input=None, **options):
    """Run a command in a process of its own. Only `env` or other options need a new interpreter."""
    arguments = list(map(str, arguments))
    input = input.encode() if isinstance(input, str) else input or b""
    whole_env = os.environ | {key: str(value) for key, value in (env or {}).items()}
    if options.keys() <= {"cwd", "prepare"} and all(
        key.startswith(("OTEL", "KAPI2OTEL", "COLUMNS", "NETRC")) for key in env or ()
    ):
        result = run_forked(arguments, input, whole_env, **options)
    else:
        command = [*COMMAND, *arguments]
        result = subprocess.run(
            command, input=input, capture_output=True, env=whole_env, timeout=120, **options
        )
    result.stdout, result.stderr = result.stdout.decode(), result.stderr.decode()
    assert "Traceback" not in result.stderr, result.stderr
    assert result.returncode == code, result.stderr
    return result


@contextmanager
def running(command, **options):
    with subprocess.Popen(list(map(str, command)), **options) as process:
        try:
            yield process
        finally:
            process.kill()


def wait_until(condition, what="the condition", seconds=60):
    deadline = time.monotonic() + seconds
    while not (result := condition()):
        assert time.monotonic() < deadline, f"gave up waiting for {what}"
        time.sleep(0.01)
    return result


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


def is_listening(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


def flatten(requests):
    """Return the spans and records of OTLP/JSON requests, each with its resource's attributes."""
    return [
        item | {"resource": values(group["resource"])}
        for request in requests
        for group in request.get("resourceSpans", []) + request.get("resourceLogs", [])
        for scope in group.get("scopeSpans", []) + group.get("scopeLogs", [])
        for item in scope.get("spans", []) + scope.get("logRecords", [])
    ]


def points_of(requests):
    """Return the points of OTLP/JSON requests, each with its metric and its resource."""
    return [
        point | {"metric": metric["name"], "resource": values(group["resource"])}
        for request in requests
        for group in request.get("resourceMetrics", [])
        for scope in group["scopeMetrics"]
        for metric in scope["metrics"]
        for point in (metric.get("sum") or metric["exponentialHistogram"])["dataPoints"]
    ]


def json_items(text):
    return flatten(json.loads(line) for line in text.split("\n") if line)


def values(owner):
    return {pair["key"]: next(iter(pair["value"].values())) for pair in owner.get("attributes", [])}


def convert(folder, *arguments, **options):
    """Return the spans and the log records that `convert` writes."""
    logs = folder / "converted-logs.jsonl"
    spans = run("convert", *arguments, "--logs-output", logs, **options).stdout
    return json_items(spans), json_items(logs.read_text())


def span_ids(spans):
    return {(span["traceId"], span["spanId"], span.get("parentSpanId")) for span in spans}


def record_keys(records):
    return {(record["timeUnixNano"], record["body"]["stringValue"]) for record in records}


def installed_command():
    return str(Path(sys.executable).with_name("kapi2otel"))
