"""Values as Go programs print them: durations, quoted strings, key=value pairs and JSON."""

import json
import re
from collections.abc import Mapping
from typing import Any

import msgspec

from kapi2otel.model.routes import query_value
from kapi2otel.model.text import Value
from kapi2otel.model.units import HOUR, MINUTE, MS, SECOND

_UNITS = {
    "ns": 1,
    "us": 1000,
    "µs": 1000,
    "μs": 1000,
    "ms": MS,
    "s": SECOND,
    "m": MINUTE,
    "h": HOUR,
}
_PART = r"(\d{1,12})(?:\.(\d{1,9}))?(ns|[uµμ]s|ms|s|m|h)"
_DURATION_PART = re.compile(_PART)
_DURATION = re.compile(rf"-?(?:{_PART})+")

QUOTED = r'"[^"\\]*+(?:\\.[^"\\]*+)*+"'
_ESCAPE = re.compile(r"(?:\\x[0-9a-f]{2})+|\\u[0-9a-f]{4}|\\U000[0-9a-f]{5}|\\.")
_SIMPLE_ESCAPES = dict(zip('abfnrtv\\"', '\a\b\f\n\r\t\v\\"', strict=True))

_KEY = r"[A-Za-z_][\w./-]{0,127}"
# A value is quoted, a block of indented lines, or bare text up to the next key.
_PAIR = re.compile(
    rf"({_KEY})=(?:({QUOTED}):?(?: +|\Z)"
    rf"|<\n((?:\t[^\n]*+\n)*+) ?>(?: +|\Z)"
    rf"|((?:{QUOTED}|[^ ]| (?!{_KEY}=))*+) ?)"
)
_INTEGER = re.compile(r"0|-?[1-9]\d{0,17}", re.ASCII)
_FLOAT = re.compile(r"-?(?:0|[1-9]\d{0,17})\.\d{1,17}(?:e[+-]\d\d)?", re.ASCII)


def duration(text: str) -> int | None:
    """Return the nanoseconds in `1m4.99s`, or None if it is no duration."""
    if part := _DURATION_PART.fullmatch(text):
        return _nanoseconds(*part.groups(""))
    if not _DURATION.fullmatch(text):
        return None
    total = sum(_nanoseconds(*part) for part in _DURATION_PART.findall(text))
    return -total if text[0] == "-" else total


def durations(pairs: Mapping[str, object], prefix: str) -> dict[str, int]:
    """Return the positive durations whose keys have a prefix, by the rest of their keys."""
    return {
        key.removeprefix(prefix): length
        for key, value in pairs.items()
        if key.startswith(prefix) and (length := duration(str(value))) and length > 0
    }


def asked_timeout(query: str) -> int | None:
    timeout = query_value(query, "timeout") if "timeout=" in query else None
    length = duration(timeout) if timeout else None
    return length if length and length > 0 else None


def small_number(value: object) -> int | None:
    """Read a status code or a port."""
    text = str(value).removesuffix(".0")
    return int(text) or None if text.isdecimal() and len(text) <= 5 else None


def _nanoseconds(whole: str, fraction: str, unit: str) -> int:
    return int(whole + fraction.ljust(9, "0")) * _UNITS[unit] // SECOND


def unquote(quoted: str) -> str:
    """Undo Go's %q."""
    text = quoted[1:-1]
    return _ESCAPE.sub(_unescape, text) if "\\" in text else text


def _unescape(match: re.Match[str]) -> str:
    escape = match[0]
    if len(escape) == 2:
        return _SIMPLE_ESCAPES.get(escape[1], escape)
    if escape[1] == "x":
        return bytes.fromhex(escape.replace("\\x", "")).decode(errors="backslashreplace")
    code = int(escape[2:], 16)
    return escape if 0xD800 <= code <= 0xDFFF else chr(code)


def pairs(text: str, start: int = 0) -> dict[str, Value] | None:
    """Read the klog or logfmt pairs from `start` to the end, or return None if there are none."""
    found: dict[str, Value] = {}
    while start < len(text):
        pair = _PAIR.match(text, start)
        if pair is None:
            return None
        key, quoted, lines, bare = pair.groups()
        if quoted is not None:
            found[key] = unquote(quoted)
        elif lines is not None:
            found[key] = lines[1:-1].replace("\n\t", "\n")
        else:
            found[key] = _typed(bare)
        start = pair.end()
    return found


def _typed(bare: str) -> Value:
    if bare in ("true", "false"):
        return bare == "true"
    if _INTEGER.fullmatch(bare):
        return int(bare)
    return float(bare) if _FLOAT.fullmatch(bare) else bare


def json_value(text: str) -> Any:
    """Decode JSON, or return None if it is not. A line out of an array keeps its comma."""
    text = text.removesuffix(",")
    try:
        return msgspec.json.decode(text)
    except (msgspec.DecodeError, UnicodeError, RecursionError):
        try:  # slower, but takes stray bytes and raw control characters
            return json.loads(text, strict=False)
        except (ValueError, RecursionError):
            return None
