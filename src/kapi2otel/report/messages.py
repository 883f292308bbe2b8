"""Warnings and errors, grouped by pattern, and the webhooks that they name."""

import re
from collections import Counter
from dataclasses import dataclass
from typing import Any, NamedTuple

from kapi2otel.model import SEVERITY_NAMES, LogRecord
from kapi2otel.report.ranking import count_capped
from kapi2otel.text import rfc3339

_LONGEST = 400
_MOST_PATTERNS = 2_000
# A word with a digit or a slash in it is an address, a path, a version, an id or a time.
_VARIABLE = re.compile(r"(?<![\w./%@+-])[\w.%@+-]*?[\d/][\w./%@+:?&=-]*")
_WEBHOOK = re.compile(r'failed calling (?:admission )?webhook \\*"([^"\\]{1,253})')
_POLICY = re.compile(r"failing (open|closed)")


class Message(NamedTuple):
    pattern: str
    text: str
    severity: int
    time: int
    webhook: tuple[str, str] | None


def summarise(record: LogRecord) -> Message:
    """Reduce a record to what the report needs. This runs in the workers."""
    text = record.body[:_LONGEST].partition("\n")[0]
    error = record.attributes.get("err") or record.attributes.get("error")
    if error and "err=" not in text:  # a JSON line's body is only its message
        text = f"{text}: {error}"[:_LONGEST]
    webhook = None
    if name := failing_webhook(text):
        policy = _POLICY.search(text)
        webhook = (name, policy[1] if policy else "")
    pattern = "*".join(_VARIABLE.split(text[:200]))
    return Message(
        f"{name} {pattern}" if name else pattern, text, record.severity, record.time, webhook
    )


def failing_webhook(text: str) -> str | None:
    found = _WEBHOOK.search(text) if "webhook" in text else None
    return found[1] if found else None


@dataclass(slots=True)
class _Group:
    example: Message
    count: int
    first: int
    last: int


class Messages:
    def __init__(self) -> None:
        self._groups: dict[tuple[int, str], _Group] = {}
        self._webhooks: dict[str, Counter[str]] = {how: Counter() for how in ("open", "closed", "")}
        self.total = 0

    def add(self, message: Message) -> None:
        self.total += 1
        key = (message.severity, message.pattern)
        group = self._groups.get(key)
        if group is None:
            if len(self._groups) >= _MOST_PATTERNS:
                self._groups = dict(self._ranked()[: _MOST_PATTERNS // 2])
            group = self._groups[key] = _Group(message, 0, message.time, message.time)
        group.count += 1
        group.first, group.last = min(group.first, message.time), max(group.last, message.time)
        if message.webhook:
            self.add_webhook_failure(*message.webhook)

    def add_webhook_failure(self, name: str, policy: str = "") -> None:
        count_capped(self._webhooks[policy], name, 1, _MOST_PATTERNS)

    def _ranked(self) -> list[tuple[tuple[int, str], _Group]]:
        return sorted(self._groups.items(), key=lambda item: (-item[1].count, -item[0][0]))

    def most_repeated(self, size: int) -> list[dict[str, Any]]:
        return [
            {
                "severity": SEVERITY_NAMES[severity],
                "count": group.count,
                "pattern": "*".join(_VARIABLE.split(group.example.text)),
                "example": group.example.text,
                "first": rfc3339(group.first),
                "last": rfc3339(group.last),
            }
            for (severity, _), group in self._ranked()[:size]
        ]

    def failing_webhooks(self, size: int) -> list[dict[str, Any]]:
        opened, closed, other = self._webhooks.values()
        # One failure is logged several times, but only once with its policy.
        calls = Counter(dict(other) | dict(opened + closed))
        return [
            {
                "name": name,
                "count": number,
                "failed_open": opened[name],
                "failed_closed": closed[name],
            }
            for name, number in calls.most_common(size)
        ]
