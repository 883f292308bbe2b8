"""Webhooks that were slow, and those that failed."""

from kapi2otel.diagnose.detectors import webhook
from kapi2otel.diagnose.impact import HAS_FAILED
from kapi2otel.model.columns import KEYS, OR
from kapi2otel.report.analyses.rankings import ranking
from kapi2otel.report.context import Context
from kapi2otel.report.model import Fetched, Field, Filters, Section, Values

_CALLS = """
SELECT call.name AS name, call.duration AS duration, 'webhook' AS its_cause, false AS has_failed
FROM (SELECT unnest(webhook_calls) AS call FROM requests WHERE is_slow)
"""
_NAMES = KEYS["webhook"].matched or KEYS["webhook"].value
# A row for each webhook that a request names.
WITH_WEBHOOK = (
    f"*, unnest(list_distinct(string_split(nullif({_NAMES.sql}, ''), '{OR}'))) AS webhook"
)
_REQUESTS = f"""
SELECT webhook, count(*), count(*) FILTER ({HAS_FAILED})
FROM (SELECT {WITH_WEBHOOK} FROM requests WHERE work = 'api_request' OR is_slow) GROUP BY webhook
"""
_NOTE = (
    "Failing open skips the webhook; failing closed refuses the request. Those two count calls, "
    "and a call that only a log line tells of is not among the requests."
)


def _refused(row: Values) -> Filters | None:
    is_of_requests = row["refused"] == row.get("failed_requests")
    return {"webhook": row["name"], "only": "failed"} if is_of_requests else None


_FAILING = [
    Field("name", "wide", "Webhook"),
    Field("count", "count"),
    Field("failed_open", "count", "Failed open"),
    Field("failed_closed", "count"),
]
_ONLY_SHOWN = [
    Field("refused", "count", "Failed closed", link=_refused),  # or with no policy stated
    Field("slow", "count", "Slow calls"),
    Field("total_ms", "duration", "Total"),
    Field("max_ms", "duration", "Max"),
    Field("requests", "count", "Requests", link=lambda row: {"webhook": row["name"]}),
]


def webhooks_section(context: Context) -> Section:
    # Counted as the episodes count them, so that one page has one number.
    evidence = context.diagnosis.scene.of(*webhook.KINDS)
    failing: list[Values] = []
    for of_one in evidence.during(context.select.since, context.select.until).grouped_by("subject"):
        total, skipped, refused = webhook.failures_in(of_one)
        if total:
            name = of_one.items[0].subject
            failing.append(
                {"name": name, "count": total, "failed_open": skipped, "failed_closed": refused}
            )
    failing.sort(key=lambda row: (-row["count"], row["name"]))
    shown = {row["name"]: row | {"refused": row["count"] - row["failed_open"]} for row in failing}
    slow = ranking(context, "Webhook", _CALLS)
    for row in slow.rows:
        both = shown.setdefault(row["name"], {"name": row["name"], "count": 0})
        both |= {"slow": row["count"], "total_ms": row["total_ms"], "max_ms": row["max_ms"]}
        row["failed"] = both["count"]
    for name, requests, failed in context.store.all(_REQUESTS) if shown else ():
        if name in shown:
            shown[name] |= {"requests": requests, "failed_requests": failed}
    note = _NOTE
    if context.select.has_window:
        note += " This counts only the window, and an episode is counted whole."
    rows = Fetched([*_FAILING, *_ONLY_SHOWN], list(shown.values())[: context.rows], len(shown))
    return Section(
        data={"webhooks": slow.as_json(), "failing_webhooks": failing[: context.rows]},
        tables=[rows.table("webhooks", "Webhooks", context.input.time, note)],
    )
