"""The incident report's data. Its layout is that of `report --json`, and part of the contract."""

from collections import Counter
from typing import Any

from kapi2otel.model import MS, Trace
from kapi2otel.rebuild.cause import SHARE_KEYS
from kapi2otel.report import finding
from kapi2otel.report.facts import UNPAIRED, Slowest, cause_of, facts_of, is_presumed, is_stream
from kapi2otel.report.leases import Leases
from kapi2otel.report.messages import Messages, failing_webhook
from kapi2otel.report.ranking import Ranking, in_ms
from kapi2otel.report.stalls import Stalls
from kapi2otel.report.timeline import Timeline
from kapi2otel.text import rfc3339

_ROWS = 50


class Digest:
    def __init__(self) -> None:
        self.messages = Messages()
        self.timeline = Timeline()
        self.slowest = Slowest(_ROWS)
        self._counts: Counter[str] = Counter()
        self._time_by_cause: Counter[str] = Counter()
        self._presumed: Counter[str] = Counter()
        self._requests_by_cause: Counter[str] = Counter()
        self._operations, self._clients, self._webhooks = Ranking(), Ranking(), Ranking()
        self._stalls = Stalls()
        self._leases = Leases()

    def add(self, trace: Trace) -> None:
        if is_stream(trace):
            self._counts["streams"] += 1
            return
        root, facts = trace.root, facts_of(trace)
        cause, failed = cause_of(root), facts.error is not None
        self._counts["requests"] += 1
        self._counts["failed"] += failed
        is_request = root.attributes["kapi2otel.kind"] == "request"
        self._counts["with_status"] += is_request
        self._counts["without_block"] += is_request and len(trace.spans) == 1
        self._counts["outside_a_request"] += "http.request.method" not in root.attributes
        self._counts["unpaired"] += facts.client == UNPAIRED
        self._requests_by_cause[cause] += 1
        for name, key in SHARE_KEYS.items():
            if share := round(float(root.attributes.get(key, 0)) * MS):
                self._time_by_cause[name] += share
                self._presumed[name] += share if name == cause and is_presumed(root) else 0
        self._operations.add(facts.operation, trace.duration, cause, failed=failed)
        self._clients.add(facts.client, trace.duration, cause, failed=failed)
        failing = failing_webhook(facts.error or "")
        for span in trace.spans:
            if name := str(span.attributes.get("webhook", "")):
                self._webhooks.add(name, span.end - span.start, "webhook", failed=name == failing)
        if failing:
            self.messages.add_webhook_failure(failing)
        self._stalls.add(trace.stretches, facts)
        self._leases.add(trace, facts)
        self.timeline.add(trace, facts)
        self.slowest.add(trace)

    def report(self, time: dict[str, Any], *, filtered: int, has_audit_log: bool) -> dict[str, Any]:
        """`time` is the summary's account of the input's range, and of what was assumed."""
        total = sum(self._time_by_cause.values())
        stalls, stall_count = self._stalls.finish()
        names = (
            "requests",
            "failed",
            "streams",
            "with_status",
            "without_block",
            "outside_a_request",
            "unpaired",
        )
        report: dict[str, Any] = {
            "time": time,
            "counts": {name: self._counts[name] for name in names}
            | {
                "stalls": stall_count,
                "filtered": filtered,
                "warnings_and_errors": self.messages.total,
            },
            "total_ms": in_ms(total),
            "causes": [
                {
                    "cause": cause,
                    "total_ms": in_ms(share),
                    "share": round(share / total, 4),
                    "presumed_ms": in_ms(self._presumed[cause]),
                    "requests": self._requests_by_cause[cause],
                }
                for cause, share in self._time_by_cause.most_common()
                if share
            ],
            "operations": self._operations.worst(_ROWS),
            "clients": self._clients.worst(_ROWS),
            "webhooks": self._webhooks.worst(_ROWS),
            "stalls": stalls,
            "leases": self._leases.worst(_ROWS),
            "messages": self.messages.most_repeated(_ROWS),
            "failing_webhooks": self.messages.failing_webhooks(_ROWS),
            "slowest": [_request(trace) for trace in self.slowest.traces()],
        }
        words = {
            "finding": finding.finding(report),
            "caveats": finding.caveats(report, has_audit_log=has_audit_log),
        }
        return {"schema_version": 1} | words | report


def _request(trace: Trace) -> dict[str, Any]:
    facts = facts_of(trace)
    return {
        "trace_id": trace.trace_id,
        "audit_id": facts.attributes.get("audit-id"),
        "operation": facts.operation,
        "path": facts.attributes.get("url.path"),
        "client": facts.client,
        "start": rfc3339(trace.root.start),
        "duration_ms": in_ms(trace.duration),
        "cause": cause_of(trace.root),
        "cause_basis": trace.root.attributes.get("kapi2otel.cause_basis"),
        "status": facts.attributes.get("http.response.status_code"),
        "error": facts.error,
        "file": trace.file,
        "line": trace.line,
    }
