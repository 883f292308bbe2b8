"""A batch of records as rows for the store. Workers do this, after masking and redaction."""

import re
from collections.abc import Iterable
from functools import lru_cache
from typing import NamedTuple

import msgspec

from kapi2otel.model import words
from kapi2otel.model.evidence import Match
from kapi2otel.model.records import ERROR, LogRecord
from kapi2otel.model.requests import Records, Request

QUOTED = 400  # characters of a line
_COMPARED = 300  # characters of a pattern, from both ends
# A word with a digit or a slash in it is an address, a path, a version, an id or a time.
_VARIABLE = re.compile(r"(?<![\w./%@+-])[\w.%@+-]*?[\d/][\w./%@+:?&=-]*")
# Unless it is a status code, an APIService or a word of Kubernetes' own.
_TELLING = re.compile(
    r"[1-5]\d\d:?|v\d\w*\.[a-z][a-z\d.-]*:?|metav1\.Status:?|[Hh][Tt]{2}[Pp]/?2:?|x509:?|i/o"
)
_encode_lines = msgspec.json.Encoder().encode_lines


class LineRow(msgspec.Struct, kw_only=True, omit_defaults=True, gc=False):
    """A warning, an error, or any line that a rule knows."""

    time: int
    service: str
    instance: str
    version: str = ""
    file: str
    line: int
    column: int = 0
    severity: int
    text: str = ""  # as it stands in the file, if it may be cited
    says: str  # its message and its error
    pattern: str
    caller: str = ""
    match: Match | None = None


class Rows(NamedTuple):
    """JSON Lines for each of the store's tables."""

    all_requests: bytes
    lines: bytes
    activity: bytes


def rows_of(records: Records) -> Rows:
    requests = [_without_trace(each) if each.trace else each for each in records.requests]
    return Rows(encoded(requests), encoded(map(_line, records.logs)), encoded(records.activity))


def encoded(rows: Iterable[msgspec.Struct]) -> bytes:
    return _encode_lines(rows)


def _without_trace(request: Request) -> Request:
    return msgspec.structs.replace(request, trace=None)


def _line(log: LogRecord) -> LineRow:
    says, attributes = words.gist(log), log.attributes
    is_cited = log.match is not None or log.severity >= ERROR
    caller = attributes.get("code.file.path")
    return LineRow(
        time=log.time,
        service=log.source.service,
        instance=log.source.instance,
        version=log.source.version,
        file=log.file,
        line=log.line,
        column=log.column,
        severity=log.severity,
        text=log.body.partition("\n")[0][:QUOTED] if is_cited else "",
        says=words.shortened(says, 2 * QUOTED),
        pattern=_pattern(says, log.match.subject if log.match else ""),
        caller=f"{caller}:{attributes.get('code.line.number')}" if caller else "",
        match=log.match,
    )


@lru_cache(maxsize=1024)
def _pattern(text: str, subject: str) -> str:
    def masked(word: re.Match[str]) -> str:
        is_serial = text.endswith("#", 0, word.start())
        is_telling = word[0].rstrip(":") == subject or _TELLING.fullmatch(word[0])
        return word[0] if is_telling and not is_serial else "*"

    return words.shortened(_VARIABLE.sub(masked, text), _COMPARED)
