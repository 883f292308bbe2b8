"""Searching text, and making it safe to hand on."""

import re
from bisect import bisect_right
from collections.abc import Callable, Iterable, Mapping, Sequence
from itertools import accumulate

from kapi2otel import limits

Value = str | int | float | bool

MASK = "[masked]"
CUT_MARK = "…[cut]"
# No character takes more than four bytes, so shorter text needs no look.
SURELY_SHORT = limits.VALUE_BYTES // 4

_MICROSECONDS = [
    *("µs".encode().decode(page) for page in ("cp437", "cp850", "cp866", "cp1251", "cp1252")),
    "\\xb5s",
]
_UNPRINTABLE = re.compile("[\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff]")


def clip(value: str) -> str:
    """Cut a value to the size limit, between characters, and mark the cut."""
    if len(value) <= SURELY_SHORT or len(encoded := value.encode()) <= limits.VALUE_BYTES:
        return value
    room = limits.VALUE_BYTES - len(CUT_MARK.encode())
    return encoded[:room].decode(errors="ignore") + CUT_MARK


def clip_values(attributes: Mapping[str, Value]) -> dict[str, Value]:
    return {
        key: clip(value) if isinstance(value, str) else value for key, value in attributes.items()
    }


def valid_unicode(text: str) -> str:
    r"""Rejoin characters that an envelope split, and spell bytes that are not UTF-8 as \xNN."""
    try:
        return text.encode(errors="surrogateescape").decode(errors="backslashreplace")
    except UnicodeEncodeError:  # a lone surrogate that came from a JSON escape or from UTF-16
        return text.encode(errors="backslashreplace").decode()


def with_micro_signs(text: str) -> str:
    """Spell the unit µs as Go did, where a Windows shell has taken it for a code page's."""
    for spelling in _MICROSECONDS:
        if spelling[0] in text:  # one character is found far more quickly
            text = text.replace(spelling, "µs")
    return text


def printable(text: str) -> str:
    """Spell out control characters, so that a log cannot drive a terminal or reorder a line."""
    return _UNPRINTABLE.sub(lambda match: match[0].encode("unicode_escape").decode(), text)


def holding(
    texts: Sequence[str], needles: Iterable[str], fold: Callable[[str], str] = str
) -> set[int]:
    """Return the indexes of the texts that may hold a needle. To search them as one is quicker."""
    whole, ends = fold("".join(texts)), list(accumulate(map(len, texts)))
    indexes = set()
    for needle in needles:
        reached = 0
        while (place := whole.find(needle, reached)) >= 0:
            indexes.add(index := bisect_right(ends, place))
            reached = ends[index]
    return indexes
