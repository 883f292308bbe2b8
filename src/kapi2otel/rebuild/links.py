"""Linking a log record to the trace of the request that it names."""

import re

from kapi2otel.model.records import LogRecord
from kapi2otel.rebuild import ids

_KEYS = ("audit-ID", "auditID", "audit-id")
_IN_TEXT = re.compile(r'audit(?:-?ID=|-id=|:)"([^"\\]{1,64})')


def named_audit_id(log: LogRecord) -> str | None:
    for key in _KEYS:
        if value := log.attributes.get(key):
            return str(value)
    found = _IN_TEXT.search(log.body)
    return found[1] if found else None


def link(logs: list[LogRecord], salt: str) -> None:
    lacks_the_keys = frozenset(_KEYS).isdisjoint
    for index, log in enumerate(logs):
        if "audit" in log.body or not lacks_the_keys(log.attributes):
            if audit_id := named_audit_id(log):
                logs[index] = log._replace(trace_id=ids.linked_trace_id(audit_id, salt))
