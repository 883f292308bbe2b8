"""Deterministic trace and span ids. What goes into them is part of the contract."""

import re
from hashlib import blake2b

_UUID = re.compile(r"[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}", re.IGNORECASE)
_ZERO_UUID = "00000000-0000-0000-0000-000000000000"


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
    return blake2b(text.encode("utf-8", "backslashreplace"), digest_size=size).hexdigest()
