"""Times, durations, zones and pairs as people type them."""

import re
from collections.abc import Callable
from datetime import UTC, datetime, time, timedelta, timezone, tzinfo
from typing import Any
from urllib.parse import urlsplit
from zoneinfo import ZoneInfo

import click

from kapi2otel.filters.where import Condition
from kapi2otel.formats import gotext
from kapi2otel.model.columns import KEYS
from kapi2otel.model.units import SECOND

_TIME = re.compile(r"\d{4}-\d\d-\d\d(?:[T ]\d\d:\d\d.*)?")
_TIME_OF_DAY = re.compile(r"\d\d?:\d\d(?:[:Z+-].*)?")
TIME_EXAMPLE = "Write it as 2026-04-21T19:16, '2026-04-21 19:16:50+02:00', 19:16 or 15m."
# An instant, a time on the log's day, or a length of time before the log's end.
TypedTime = datetime | time | timedelta
_OFFSET = re.compile(r"(?:UTC|GMT)?([+-])([01]?\d)(?::?([0-5]\d))?")


class Parsed(click.ParamType):  # type: ignore[type-arg, unused-ignore]
    """A parameter type made from a function that raises ValueError with a remedy."""

    def __init__(self, name: str, parse: Callable[[str], Any]) -> None:
        self.name, self._parse = name, parse

    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> Any:
        try:
            return self._parse(value) if isinstance(value, str) else value
        except ValueError as error:
            self.fail(str(error), param, ctx)


def _duration(text: str) -> int:
    compact = re.sub(
        r"(?<!\d)\.", "0.", text.replace(" ", "").replace("min", "m").replace("sec", "s")
    )
    nanoseconds = 0 if compact == "0" else gotext.duration(compact)
    if nanoseconds is None or nanoseconds < 0:
        raise ValueError(f"{text!r} is not a duration with a unit. Write it as 750ms, 2s or 1m30s.")
    return nanoseconds


def _time(text: str) -> TypedTime:
    plain = re.sub(r" ?(?:UTC|z)$", "Z", text.strip()).replace("t", "T")
    plain = re.sub(r" (?=[+-])", "", plain)
    try:
        if _TIME.fullmatch(plain):
            return datetime.fromisoformat(plain)
        if _TIME_OF_DAY.fullmatch(plain):
            return time.fromisoformat(f"0{plain}" if plain[1] == ":" else plain)
    except ValueError:
        raise ValueError(f"{text!r} is not a valid time. {TIME_EXAMPLE}") from None
    if not re.fullmatch(r"[\d. ]+[a-zµ][\w. ]*", text.strip()) or text.strip().endswith(
        ("am", "pm")
    ):
        raise ValueError(f"{text!r} is ambiguous: a date must be whole, year first. {TIME_EXAMPLE}")
    return timedelta(microseconds=_duration(text) // 1000)


def _zone(text: str) -> tzinfo:
    if text.upper() in ("UTC", "Z"):
        return UTC
    if offset := _OFFSET.fullmatch(text):
        length = timedelta(hours=int(offset[2]), minutes=int(offset[3] or 0))
        return timezone(-length if offset[1] == "-" else length)
    try:
        return ZoneInfo(text)
    except (KeyError, ValueError, OSError):
        raise ValueError(
            f"{text!r} is not a zone. Write it as Europe/Berlin, +02:00 or UTC."
        ) from None


def _pair(text: str) -> tuple[str, str]:
    key, equals, value = text.partition("=")
    if not equals or not key.strip() or ":" in key:
        raise ValueError("write it as KEY=VALUE.")  # not quoted back: it may be a credential
    if value.lower() in ("bearer", "basic"):  # the shell made the credential an argument
        raise ValueError("put quotes around it, since it holds a space.")
    return key.strip(), value


def _signals(text: str) -> frozenset[str]:
    signals = frozenset(word.strip() for word in text.split(","))
    if not signals <= {"traces", "logs", "episodes", "metrics"}:
        raise ValueError(f"{text!r} is not a list of traces, logs, episodes and metrics.")
    return signals


def _group_keys(text: str) -> list[str]:
    keys = [key.strip().lower() for key in text.split(",")]
    for key in keys:
        if key not in KEYS:
            raise ValueError(f"{key!r} is not a key. The keys are {', '.join(KEYS)}.")
    return list(dict.fromkeys(keys))


def _positive(text: str) -> float:
    number = float(text) if re.fullmatch(r"\d*\.?\d+(?:e\d{1,2})?", text) else 0
    if number <= 0:
        raise ValueError(f"{text!r} is not a number above zero.")
    return number


def _url(text: str) -> str:
    """Return a base URL, less any credential."""
    url = urlsplit(text if "://" in text else f"http://{text}")
    if url.scheme not in ("http", "https"):
        raise ValueError("write it as http://HOST:PORT or https://HOST.")
    return f"{url.scheme}://{url.netloc.rpartition('@')[2]}{url.path.rstrip('/')}"


URL = Parsed("url", _url)
DURATION = Parsed("duration", _duration)
SECONDS = Parsed("duration", lambda text: _duration(text) / SECOND)
TIME = Parsed("time", _time)
ZONE = Parsed("zone", _zone)
PAIR = Parsed("key=value", _pair)
CONDITION = Parsed("key=value", Condition.parse)
GROUP_KEYS = Parsed("keys", _group_keys)
SIGNALS = Parsed("signals", _signals)
POSITIVE = Parsed("number", _positive)
