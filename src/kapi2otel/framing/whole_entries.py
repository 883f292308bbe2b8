"""The fast path of framing: finding entries that are surely whole, many lines at a time."""

import re
from collections.abc import Iterator
from itertools import accumulate, pairwise
from typing import NamedTuple

from kapi2otel.formats.catalog import BY_NAME, WHOLE_ENTRIES
from kapi2otel.formats.clocks import ISO_TIME
from kapi2otel.framing.events import Framed
from kapi2otel.framing.prefixes import Prefix, listed_prefix


class Found(NamedTuple):
    start: int
    end: int
    framed: Framed


def whole_entries(text: str) -> Iterator[Found]:
    """Every line of `text` has its break in front of it, and so has what is found."""
    first_line = text[1:1000].partition("\n")[0]
    prefix = listed_prefix(first_line)
    if prefix is None:
        return _bare(text)
    # Taking these off is more than cutting at a column.
    if prefix.is_partial or prefix.is_syslog or "\x1b" in text:
        return iter(())
    return _enveloped(text, first_line[: prefix.end], prefix)


def _bare(text: str) -> Iterator[Found]:
    for whole in WHOLE_ENTRIES.finditer(text):
        entry = whole[0][1:]
        yield Found(*whole.span(), Framed(BY_NAME[whole.lastgroup], entry, entry.count("\n") + 1))


def _enveloped(text: str, printed: str, prefix: Prefix) -> Iterator[Found]:
    """Search the lines whose prefix is the first line's but for its time."""
    around = printed.split(prefix.stamp, 1) if prefix.stamp else [printed]
    alike = re.compile(f"({ISO_TIME})".join(map(re.escape, around)))
    lines = text.split("\n")
    matches = list(map(alike.match, lines))
    # The line after any other may be the last part of one that the runtime cut.
    insides = [
        match.string[match.end() :] if before and match else ""
        for before, match in pairwise([None, *matches])
    ]
    offsets = list(accumulate((len(line) + 1 for line in lines), initial=-1))
    bare, index, reached = "\n".join(insides), 1, 0
    for start, end, framed in _bare(bare):
        index += bare.count("\n", reached, start)
        match = matches[index]
        stamp = match[1] if match and prefix.stamp else None
        framed = framed._replace(stamp=stamp, labels=prefix.labels)
        yield Found(offsets[index], offsets[index + framed.lines], framed)
        index, reached = index + framed.lines, end
