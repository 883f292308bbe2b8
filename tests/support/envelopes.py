"""A plain log, wrapped as each tool would wrap it. The process runs in UTC."""

import csv
import io
import json
import re
from datetime import UTC, datetime, timedelta, timezone

POD = "kube-apiserver-cp-1"


def timed_lines(text, year=2026):
    first = re.search(r"(?m)^[IWEF](\d{4} \S+)", text)[1]
    time = datetime.strptime(f"{year}{first}", "%Y%m%d %H:%M:%S.%f").replace(tzinfo=UTC)
    for line in text.removesuffix("\n").split("\n"):
        if re.match(r"[IWEF]\d{4} ", line):
            time = datetime.strptime(f"{year}{line[1:21]}", "%Y%m%d %H:%M:%S.%f").replace(
                tzinfo=UTC
            )
        yield time, line


def timed_entries(text):
    entries = []
    for time, line in timed_lines(text):
        if re.match(r"[IWEF]\d{4} |\{", line) or not entries:
            entries.append([time, line])
        else:
            entries[-1][1] += f"\n{line}"
    return entries


def iso(time, hours=0):
    return time.astimezone(timezone(timedelta(hours=hours))).isoformat().replace("+00:00", "Z")


def millis(time):
    return int(time.timestamp() * 1000)


def insights_time(time):
    return f"{time:%Y-%m-%d %H:%M:%S.%f}"[:-3]


def each(wrap, split=timed_lines, order=list):
    def wrapped(text):
        rows = [wrap(time, line) for time, line in order(list(split(text)))]
        return "".join((row if isinstance(row, str) else json.dumps(row)) + "\n" for row in rows)

    return wrapped


def backwards(rows):
    return rows[::-1]


def sorted_down(rows):
    return sorted(rows, key=lambda row: row[0].replace(microsecond=0), reverse=True)


def cri_in_parts(text):
    output = b""
    for time, line in timed_lines(text):
        *parts, last = re.findall(rb".{1,61}", line.encode(), re.DOTALL) or [b""]
        prefix = f"{iso(time, 1)} stderr ".encode()
        output += (
            b"".join(prefix + b"P " + part + b"\n" for part in parts)
            + prefix
            + b"F "
            + last
            + b"\n"
        )
    return output


def docker_in_parts(time, line):
    parts = re.findall(r".{1,200}", line + "\n", re.DOTALL)
    return "\n".join(
        json.dumps({"log": part, "stream": "stderr", "time": iso(time)}) for part in parts
    )


def gke(time, line):
    event = {
        "resource": {
            "type": "k8s_control_plane_component",
            "labels": {"component_name": "apiserver", "cluster_name": "demo"},
        }
    }
    if header := re.match(r"([IWEF])\S+ \S+ +\d+ (\S+):(\d+)\] ", line):
        severity = {"I": "INFO", "W": "WARNING", "E": "ERROR"}[header[1]]
        event |= {"severity": severity, "sourceLocation": {"file": header[2], "line": header[3]}}
        line = line[header.end() :]
    return event | {"jsonPayload": {"message": line}, "timestamp": iso(time)}


def aks(time, line):
    properties = {"log": line + "\n", "stream": "stderr", "pod": POD}
    return {
        "category": "kube-apiserver",
        "properties": properties,
        "time": f"{time:%Y-%m-%dT%H:%M:%S}.0000000Z",
    }


def table(header, row, split=timed_lines, order=list, delimiter=",", title=""):
    def wrapped(text):
        output = io.StringIO()
        rows = [row(time, line) for time, line in order(list(split(text)))]
        csv.writer(output, delimiter=delimiter).writerows([header, *rows] if header else rows)
        return title + output.getvalue()

    return wrapped


def cloudwatch(text, **style):
    events = [
        {"logStreamName": POD, "timestamp": millis(t), "message": e} for t, e in timed_entries(text)
    ]
    return json.dumps({"events": events, "searchedLogStreams": []}, **style)


def insights(text):
    rows = [
        [
            {"field": "@timestamp", "value": insights_time(time)},
            {"field": "@message", "value": entry},
        ]
        for time, entry in timed_entries(text)[::-1]
    ]
    return json.dumps({"results": rows, "status": "Complete"}, indent=2)


def loki_api(text):
    values = [[f"{round(t.timestamp() * 10**6)}000", line] for t, line in timed_lines(text)][::-1]
    return json.dumps(
        {"status": "success", "data": {"result": [{"stream": {"pod": POD}, "values": values}]}}
    )


def azure_tables(text):
    columns = [{"name": "TimeGenerated"}, {"name": "Message"}]
    return json.dumps(
        {
            "tables": [
                {"columns": columns, "rows": [[iso(t), line] for t, line in timed_lines(text)]}
            ]
        }
    )


def journal_json(time, line):
    message = line if line.isascii() else list(line.encode())
    stamp = str(round(time.timestamp() * 10**6))
    return {"__REALTIME_TIMESTAMP": stamp, "_HOSTNAME": "cp-1", "_PID": "812", "MESSAGE": message}


def fluent_bit(time, line):
    kubernetes = {
        "pod_name": POD,
        "container_name": "kube-apiserver",
        "host": "cp-1",
        "labels": {"tier": "x"},
    }
    return {
        "date": time.timestamp(),
        "stream": "stderr",
        "_p": "F",
        "log": line,
        "kubernetes": kubernetes,
    }


ENVELOPES = {
    "cri": each(lambda t, line: f"{iso(t, -4)} stderr F {line}"),
    "cri in parts": cri_in_parts,
    "docker": each(lambda t, line: {"log": line + "\n", "stream": "stderr", "time": iso(t)}),
    "docker in parts": each(docker_in_parts),
    "kubectl --prefix": each(lambda t, line: f"[pod/{POD}/kube-apiserver] {line}"),
    "kubectl --prefix --timestamps": each(
        lambda t, line: f"[pod/{POD}/kube-apiserver] {iso(t)} {line}"
    ),
    "stern": each(lambda t, line: f"\x1b[32m{POD}\x1b[0m \x1b[1;34mkube-apiserver\x1b[0m {line}"),
    "stern -A -t": each(lambda t, line: f"kube-system {POD} kube-apiserver {iso(t, 2)} {line}"),
    "journalctl short": each(
        lambda t, line: f"{t + timedelta(hours=3):%b %d %H:%M:%S} cp-1 k3s[812]: {line}"
    ),
    "journalctl -r": each(
        lambda t, line: f"{t:%b %d %H:%M:%S} cp-1 k3s[812]: {line}", order=backwards
    ),
    "journalctl iso": each(lambda t, line: f"{t:%Y-%m-%dT%H:%M:%S%z} cp-1 k3s[812]: {line}"),
    "journalctl json": each(journal_json),
    "syslog": each(
        lambda t, e: f"<30>1 {iso(t, 1)} cp-1 k3s 812 - - " + e.replace("\n", "#012"), timed_entries
    ),
    "must-gather": each(lambda t, line: f"{iso(t, -4)} {line}"),
    "cloudwatch": cloudwatch,
    "cloudwatch indented": lambda text: cloudwatch(text, indent=4),
    "logs insights": insights,
    "logs insights csv": table(
        ["@timestamp", "@message"], lambda t, e: [insights_time(t), e], timed_entries, backwards
    ),
    "aws logs tail": each(lambda t, entry: f"{t.isoformat()} {POD} {entry}", timed_entries),
    "aws logs tail by line": each(lambda t, line: f"{t.isoformat()} {POD} {line}"),
    "cloudwatch under a title": lambda text: (
        f"$ aws logs\n```\n{cloudwatch(text, indent=1)}\n```\n"
    ),
    "logcli default": each(lambda t, line: f'{iso(t)} {{pod="{POD}"}} {line}', order=backwards),
    "loki api": loki_api,
    "azure tables": azure_tables,
    "a title like a csv header": lambda text: f"apiserver on cp-1, log\n{text}",
    "gke": each(gke, order=backwards),
    "gke array": lambda text: json.dumps(
        [gke(*entry) for entry in timed_entries(text)[::-1]], indent=2
    ),
    "aks": each(aks),
    "aks sorted newest first": each(aks, order=sorted_down),
    "aks event hub": lambda text: json.dumps(
        {"records": [aks(*line) for line in timed_lines(text)]}
    ),
    "aks csv with semicolons and a title": table(
        ["TimeGenerated [UTC]", "PodName", "Message"],
        lambda t, line: [iso(t), POD, line],
        delimiter=";",
        title="My export\n\n",
    ),
    "csv with carriage returns": lambda text: re.sub(
        r"\r?\n", "\r", table(["time", "message"], lambda t, line: [iso(t), line])(text)
    ),
    "csv without a header": table(None, lambda t, entry: [iso(t), entry], timed_entries),
    "logcli jsonl": each(
        lambda t, line: {"labels": {"pod": POD}, "line": line, "timestamp": iso(t, 1)},
        order=backwards,
    ),
    "logcli raw": each(lambda t, line: line, order=backwards),
    "fluent bit": each(fluent_bit),
    "jq": each(lambda t, line: json.dumps(fluent_bit(t, line), indent=2)),
    "cri inside fluent bit": each(
        lambda t, line: {"date": t.timestamp(), "log": f"{iso(t)} stderr F {line}"}
    ),
    "an unlisted field": each(lambda t, entry: {"whatever": entry}, timed_entries),
    "a CI runner": each(
        lambda t, line: f"e2e\tDump logs\t{iso(t + timedelta(days=3, minutes=7))} {line}"
    ),
    "docker compose": each(lambda t, line: f"control-plane-1  | {line}"),
    "a Markdown quote": each(lambda t, line: f"> {line}"),
    "a Markdown table": each(lambda t, line: f"| {insights_time(t)} | {line} |"),
    "grep -n": lambda text: "".join(
        f"{n}:{line}\n" for n, (_, line) in enumerate(timed_lines(text))
    ),
    "collapsed": lambda text: " ".join(text.split()),
    "newlines as spaces": lambda text: text.replace("\n", " "),
    "crlf": lambda text: text.replace("\n", "\r\n"),
    "cr": lambda text: text.replace("\n", "\r"),
    "blank lines and trailing spaces": lambda text: text.replace("\n", "  \n\n"),
    "a prompt and a fence": lambda text: f"Incident 42\n$ kubectl logs {POD}\n```\n{text}```\n",
    "utf-8 with bom": lambda text: text.encode("utf-8-sig"),
    "utf-16": lambda text: text.replace("\n", "\r\n").encode("utf-16"),
    "utf-16be without bom": lambda text: text.encode("utf-16-be"),
    "zeros after a copytruncate": lambda text: bytes(300_000) + text.encode(),
}
