"""The checks that tests/fixtures/cases/cases.json can ask for."""

import json
import re
import time
from collections.abc import Iterator
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

Json = dict[str, Any]
TOLERANCE_MS = 1.0  # a header's total is truncated to whole milliseconds
ERROR = 2  # OTLP's status code


def flatten(attributes: list[Json]) -> Json:
    return {pair["key"]: next(iter(pair["value"].values()), None) for pair in attributes}


def read_otlp(path: Path, signal: str, key: str) -> Iterator[Json]:
    """Yield each span or record, with its own and its resource's attributes as keys."""
    for line in path.read_bytes().splitlines() if path.exists() else ():
        for group in json.loads(line).get(f"resource{signal}", ()):
            resource = flatten(group["resource"].get("attributes", []))
            for scope in group[f"scope{signal}"]:
                for item in scope[key]:
                    yield {**item, **resource, **flatten(item.get("attributes", []))}


def rfc3339(nanoseconds: int) -> str:
    seconds, rest = divmod(nanoseconds, 10**9)
    return f"{datetime.fromtimestamp(seconds, UTC):%Y-%m-%dT%H:%M:%S}.{rest:09d}Z"


def facts_of_conversion(spans: list[Json], records: list[Json]) -> Json:
    kinds = [span.get("kapi2otel.kind") for span in spans]
    ends = [(int(span["startTimeUnixNano"]), int(span["endTimeUnixNano"])) for span in spans]
    blocks = [pair for pair, kind in zip(ends, kinds, strict=True) if kind == "block"]
    times = [moment for pair in ends for moment in pair]
    times += [moment for record in records if (moment := int(record.get("timeUnixNano", 0)))]
    roots = [span for span in spans if not span.get("parentSpanId")]
    return {
        "blocks": len(blocks),
        "block_ms": sorted((end - start) / 1e6 for start, end in blocks),
        "requests": kinds.count("request"),
        "etcd_traces": kinds.count("etcd"),
        "records": len(records),
        "unparsed": sum(bool(record.get("kapi2otel.unparsed")) for record in records),
        "errors_at_least": sum(root.get("status", {}).get("code") == ERROR for root in roots),
        "service": sorted({item.get("service.name", "") for item in spans + records}),
        "first": rfc3339(min(times)) if times else "",
        "last": rfc3339(max(times)) if times else "",
        "not_future": max(times, default=0) <= time.time_ns(),
    }


def facts_of_report(report: Json) -> Json:
    episodes = report.get("episodes", ())
    roots = [episode for episode in episodes if episode["follows"] is None]
    reasons = sorted({episode["reason"] for episode in episodes if episode["reason"]})
    return {
        "reasons": reasons,
        "reasons_absent": reasons,
        "root_kinds_absent": sorted({episode["kind"] for episode in roots}),
        "root_causes_at_most": len(roots),
        "slow_requests": report.get("counts", {}).get("requests"),
        "verdict": report.get("verdict"),
        "episodes": sorted({episode["kind"] for episode in episodes}),
    }


def holds(key: str, want: Any, got: Any) -> bool:
    match key:
        case "exit":
            return bool(got == [want])
        case "block_ms":
            gaps = [abs(a - b) for a, b in zip(want, got, strict=False)]
            return len(want) == len(got) and all(gap <= TOLERANCE_MS for gap in gaps)
        case "errors_at_least":
            return bool(got >= want)
        case "first" | "last":
            return bool(got.startswith(want))
        case "verdict":
            return got in ([want] if isinstance(want, str) else want)
        case "episodes" | "reasons":
            return set(want) <= set(got)
        case "reasons_absent" | "root_kinds_absent":
            return not set(want) & set(got)
        case "root_causes_at_most":
            return bool(got <= want)
        case _:
            return bool(got == want)


def faults(expect: Json, facts: Json) -> Iterator[str]:
    for key, want in {"exit": 0, **expect}.items():
        if key not in facts:
            yield f"{key}: no such check"
        elif key == "text_absent":
            for found in filter(None, (re.search(pattern, facts[key]) for pattern in want)):
                yield f"the report says {' '.join(found[0].split())!r}"
        elif key == "text_present":
            for pattern in want:
                if not re.search(pattern, facts[key]):
                    yield f"the report does not show {pattern!r}"
        elif not holds(key, want, facts[key]):
            yield f"{key}: expected {json.dumps(want)}, got {json.dumps(facts[key])}"
