"""Webhooks that were slow, and those that failed."""

from dataclasses import dataclass

from kapi2otel.diagnose.detectors import webhook
from kapi2otel.report.analyses.rankings import ranking
from kapi2otel.report.context import Context
from kapi2otel.report.model import Cell, Column, Fit, Section, Table

_CALLS = """
SELECT call.name AS name, call.duration AS duration, 'webhook' AS cause, false AS failed
FROM (SELECT unnest(webhook_calls) AS call FROM requests WHERE is_slow)
"""


@dataclass
class FailingWebhook:
    name: str
    count: int
    failed_open: int
    failed_closed: int


def webhooks_section(context: Context) -> Section:
    # Counted as the episodes count them, so that one page has one number.
    evidence = context.diagnosis.scene.of(*webhook.KINDS)
    failures = {
        each.items[0].subject: webhook.failures_in(each)
        for each in evidence.during(context.select.since, context.select.until).grouped_by(
            "subject"
        )
    }
    ranked = sorted(failures.items(), key=lambda item: (-item[1].total, item[0]))
    failing = [FailingWebhook(name, *counts) for name, counts in ranked if counts.total]
    slow = ranking(context, _CALLS).rows
    for row in slow:
        row.failed = failures[row.name].total if row.name in failures else 0
    timed = {row.name: row for row in slow}
    names = list(dict.fromkeys([*(row.name for row in failing), *timed]))
    columns = [Column("Webhook", Fit.WIDE)]
    columns += map(Column, ("Failed open", "Failed closed", "Slow calls", "Total", "Max"))
    rows = []
    for name in names[: context.rows]:
        counts, times = failures.get(name, webhook.Failures(0, 0, 0)), timed.get(name)
        numbers = counts.open, counts.total - counts.open, times.count if times else 0
        lengths = [times.total_ms, times.max_ms] if times else []
        durations = list(map(Cell.duration, lengths)) or [Cell.number(0)] * 2
        rows.append([Cell(name), *map(Cell.number, numbers), *durations])
    note = "Failing open skips the webhook; failing closed refuses the request."
    return Section(
        data={"webhooks": slow, "failing_webhooks": failing[: context.rows]},
        tables=[Table("webhooks", "Webhooks", columns, rows, note, len(names) - len(rows))],
    )
