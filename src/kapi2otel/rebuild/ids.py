"""Deterministic trace and span ids. What goes into them is part of the contract."""

import re
from hashlib import blake2b

_UUID = re.compile("-".join(f"[0-9a-fA-F]{{{digits}}}" for digits in (8, 4, 4, 4, 12)))
_ZERO_UUID = "00000000-0000-0000-0000-000000000000"
_HASHES = {size: blake2b(digest_size=size) for size in (8, 16)}  # quicker to copy than to make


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
