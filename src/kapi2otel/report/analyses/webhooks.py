"""Webhooks that were slow, and those that failed."""

from dataclasses import dataclass

from kapi2otel.diagnose.detectors import failing_webhook
from kapi2otel.diagnose.observations import Observations
from kapi2otel.diagnose.spells import Spells
from kapi2otel.model.records import Records
from kapi2otel.report.model import Cell, Column, Coverage, Fit, Section, Table
from kapi2otel.report.ranking import Ranking


@dataclass
class FailingWebhook:
    name: str
    count: int
    failed_open: int
    failed_closed: int


class Webhooks:
    def __init__(self, seen: Observations) -> None:
        self._calls, self._seen = Ranking(), seen

    def add(self, records: Records) -> None:
        for request in records.slow_requests():
            for name, took in request.webhook_calls:
                self._calls.add(name, took, "webhook", failed=False)

    def section(self, coverage: Coverage) -> Section:
        # Counted as the episodes count them, so that one page has one number.
        told = Spells(self._seen.spells).of(*failing_webhook.SIGNS).grouped_by("subject")
        failures = {
            each.commonest("subject") or "": failing_webhook.failures_in(each) for each in told
        }
        ranked = sorted(failures.items(), key=lambda item: (-item[1].total, item[0]))
        failing = [FailingWebhook(name, *counts) for name, counts in ranked if counts.total]
        slow = self._calls.worst(coverage.rows)
        for row in slow:
            row.failed = failures[row.name].total if row.name in failures else 0
        timed = {row.name: row for row in slow}
        names = list(dict.fromkeys([*(row.name for row in failing), *timed]))
        columns = [Column("Webhook", Fit.WIDE)]
        columns += map(Column, ("Failed open", "Failed closed", "Slow calls", "Total", "Max"))
        rows = []
        for name in names[: coverage.rows]:
            counts, times = failures.get(name, failing_webhook.Failures(0, 0, 0)), timed.get(name)
            numbers = counts.open, counts.total - counts.open, times.count if times else 0
            lengths = (
                map(Cell.duration, (times.total_ms, times.max_ms))
                if times
                else [Cell.number(0)] * 2
            )
            rows.append(
                [Cell(name, leads_to={"webhook": name}), *map(Cell.number, numbers), *lengths]
            )
        note = "Failing open skips the webhook; failing closed refuses the request."
        return Section(
            data={"webhooks": slow, "failing_webhooks": failing[: coverage.rows]},
            tables=[Table("webhooks", "Webhooks", columns, rows, note, len(names) - len(rows))],
        )
