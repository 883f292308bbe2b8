"""Deterministic ids, which are part of the contract, and the trace that a log record names."""

import re
from hashlib import blake2b

from kapi2otel.model.records import LogRecord

_UUID = re.compile("-".join(f"[0-9a-fA-F]{{{digits}}}" for digits in (8, 4, 4, 4, 12)))
_ZERO_UUID = "00000000-0000-0000-0000-000000000000"
_HASHES = {size: blake2b(digest_size=size) for size in (8, 16)}  # quicker to copy than to make


_KEYS = ("audit-ID", "auditID", "audit-id")
_IN_TEXT = re.compile(r'audit(?:-?ID=|-id=|:)"([^"\\]{1,64})')


def trace_id(audit_id: str, identity: str, salt: str) -> str:
    """Return the id of the trace with this audit id or, lacking one, with this root."""
    if not audit_id or audit_id == _ZERO_UUID:
        return _digest(f"{salt}\0trace\0{identity}", 16)
    if not salt and _UUID.fullmatch(audit_id):
        return audit_id.replace("-", "").lower()
    return _digest(f"{salt}\0audit\0{' '.join(audit_id.split())}", 16)


def linked_trace_id(audit_id: str, salt: str) -> str | None:
    """Return the id of the trace that a log record belongs to by naming an audit id."""
    return None if audit_id == _ZERO_UUID else trace_id(audit_id, "", salt)


def root_span_id(identity: str, salt: str) -> str:
    return _digest(f"{salt}\0span\0{identity}", 8)


def related_span_id(span_id: str, place: int | str) -> str:
    return _digest(f"{span_id}\0{place}", 8)


def _digest(text: str, size: int) -> str:
    digest = _HASHES[size].copy()
    digest.update(text.encode("utf-8", "backslashreplace"))
    return digest.hexdigest()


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
                logs[index] = log._replace(trace_id=linked_trace_id(audit_id, salt))
