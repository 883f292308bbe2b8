"""Webhooks that were slow, and those that failed."""

import re
from collections import Counter
from dataclasses import dataclass

from kapi2otel import limits
from kapi2otel.model.records import Records
from kapi2otel.report.model import ROWS, Cell, Column, Coverage, Fit, Section, Table
from kapi2otel.report.ranking import Ranking, count_capped
from kapi2otel.report.words import counted, gist

_WEBHOOK = re.compile(r'failed calling (?:admission )?webhook \\*"([^"\\]{1,253})')
_POLICY = re.compile(r"failing (open|closed)")


@dataclass
class FailingWebhook:
    name: str
    count: int
    failed_open: int
    failed_closed: int

    def outcome(self) -> str:
        ways = [
            f"failed {policy} {counted(number, 'time')} ({effect})"
            for policy, number, effect in (
                ("open", self.failed_open, "it was skipped"),
                ("closed", self.failed_closed, "the request was refused"),
            )
            if number
        ]
        return " and ".join(ways) or "failed"


class Webhooks:
    def __init__(self) -> None:
        self._calls = Ranking()
        self._failures: dict[str, Counter[str]] = {how: Counter() for how in ("open", "closed", "")}

    def add(self, records: Records) -> None:
        for request in records.slow_requests():
            failing = self._note_failure(request.error or "", "")
            for name, took in request.webhook_calls:
                self._calls.add(name, took, "webhook", failed=name == failing)
        for log in records.logs:
            text = gist(log)
            policy = _POLICY.search(text)
            self._note_failure(text, policy[1] if policy else "")

    def _note_failure(self, text: str, policy: str) -> str | None:
        found = _WEBHOOK.search(text)
        if found:
            count_capped(self._failures[policy], found[1], 1, limits.KEYS)
        return found[1] if found else None

    def section(self, coverage: Coverage) -> Section:
        opened, closed, other = self._failures.values()
        # One failure is logged several times, but only once with its policy.
        calls = Counter(dict(other) | dict(opened + closed))
        failing = [
            FailingWebhook(name, number, opened[name], closed[name])
            for name, number in calls.most_common(ROWS)
        ]
        slow = self._calls.table("webhooks", "Slow webhooks", "Webhook", with_cause=False)
        slow.note = "A call that failed leaves no end in the log; its time is an upper bound."
        columns = [Column("Webhook", Fit.TEXT), Column("Outcome", Fit.WIDE)]
        rows = [[Cell(row.name), Cell(row.outcome())] for row in failing]
        return Section(
            data={"webhooks": self._calls.worst(ROWS), "failing_webhooks": failing},
            tables=[slow, Table("failing-webhooks", "Failing webhooks", columns, rows)],
            findings=[f"The webhook {row.name} {row.outcome()}." for row in failing[:3]],
        )
