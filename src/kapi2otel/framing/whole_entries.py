"""The fast path of framing: finding entries that are surely whole, many lines at a time."""

import re
from collections.abc import Iterator
from itertools import accumulate, pairwise
from typing import Literal, NamedTuple

import msgspec

from kapi2otel.formats.catalog import BY_NAME, WHOLE_ENTRIES
from kapi2otel.formats.clocks import ISO_TIME
from kapi2otel.framing.events import Framed, Labels
from kapi2otel.framing.prefixes import Prefix, listed_prefix

# A line's text and stamp, if its envelope is the first line's but for the time.
_Inside = tuple[str, str | None] | None


class Found(NamedTuple):
    start: int
    end: int
    framed: Framed


class _DockerLine(msgspec.Struct, gc=False, forbid_unknown_fields=True):
    log: str
    stream: Literal["stdout", "stderr"]
    time: str


_decode_docker_line = msgspec.json.Decoder(_DockerLine).decode


def whole_entries(text: str, *, is_docker: bool) -> Iterator[Found]:
    """Every line of `text` has its break in front of it, and so has what is found."""
    if is_docker:
        return _in_docker_lines(text.split("\n")[1:])
    prefix = listed_prefix(text[1:1000].partition("\n")[0])
    if prefix is None:
        return _bare(text)
    # Taking these off is more than cutting at a column.
    if prefix.is_partial or prefix.is_syslog or "\x1b" in text:
        return iter(())
    return _behind_prefixes(text.split("\n")[1:], prefix)


def _bare(text: str) -> Iterator[Found]:
    for whole in WHOLE_ENTRIES.finditer(text):
        entry = whole[0][1:]
        yield Found(*whole.span(), Framed(BY_NAME[whole.lastgroup], entry, entry.count("\n") + 1))


def _behind_prefixes(lines: list[str], prefix: Prefix) -> Iterator[Found]:
    printed = lines[0][: prefix.end]
    around = printed.split(prefix.stamp, 1) if prefix.stamp else [printed]
    alike = re.compile(f"({ISO_TIME})".join(map(re.escape, around)))
    insides: list[_Inside] = [
        (match.string[match.end() :], match[1] if prefix.stamp else None) if match else None
        for match in map(alike.match, lines)
    ]
    return _enveloped(lines, insides, prefix.labels)


def _in_docker_lines(lines: list[str]) -> Iterator[Found]:
    try:
        records = list(map(_decode_docker_line, lines))
    except (msgspec.MsgspecError, UnicodeError):
        return iter(())
    stream = records[0].stream
    insides: list[_Inside] = []
    for record in records:
        text, newline, rest = record.log.partition("\n")
        is_one_line = newline and not rest
        insides.append((text, record.time) if is_one_line and record.stream == stream else None)
    return _enveloped(lines, insides, (("stream", stream),))


def _enveloped(lines: list[str], insides: list[_Inside], labels: Labels) -> Iterator[Found]:
    # The line after any other may be the last part of one that the runtime cut.
    texts = [
        inside[0] if before and inside else "" for before, inside in pairwise([None, *insides])
    ]
    offsets = list(accumulate((len(line) + 1 for line in lines), initial=0))
    bare, index, reached = "\n".join(["", *texts]), 0, 0
    for start, end, framed in _bare(bare):
        index += bare.count("\n", reached, start)
        _, stamp = insides[index] or ("", None)
        framed = framed._replace(stamp=stamp, labels=labels)
        yield Found(offsets[index], offsets[index + framed.lines], framed)
        index, reached = index + framed.lines, end
