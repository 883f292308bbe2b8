"""Masking credentials. This stage is always on. docs/privacy.md says what it covers."""

import re
from bisect import bisect_right
from collections.abc import Mapping
from itertools import accumulate

from kapi2otel.model.counts import Count
from kapi2otel.model.records import LogRecord, Records, Request, Span
from kapi2otel.model.text import MASK, Value
from kapi2otel.stages.credentials import BODY, HINTS, IS_STATUS, folded, is_credential_name, masked

MARK = "kapi2otel.masked"


def mask(records: Records) -> Records:
    logs = records.logs
    texts = [log.body if _is_bare(log) else f"{log.body} {log.attributes}" for log in logs]
    for index in _with_a_hint(texts):
        log = _masked_log(logs[index])
        records.counts[Count.MASKED] += log is not logs[index]
        logs[index] = log
    for request in records.requests:
        records.counts[Count.MASKED] += _mask_request(request)
    return records


def _with_a_hint(texts: list[str]) -> set[int]:
    """Return the indexes of the texts that may hold a credential. They are searched as one."""
    whole, ends = folded("".join(texts)), list(accumulate(map(len, texts)))
    indexes = set()
    for hint in HINTS:
        reached = 0
        while (place := whole.find(hint, reached)) >= 0:
            indexes.add(index := bisect_right(ends, place))
            reached = ends[index]
    return indexes


def _is_bare(log: LogRecord) -> bool:
    return len(log.attributes) == 2 and "code.file.path" in log.attributes


def _masked_log(log: LogRecord) -> LogRecord:
    body, attributes = masked(log.body), _masked_values(log.attributes)
    if "body" in attributes and re.search(BODY, log.body):
        if not re.match(IS_STATUS, str(attributes["body"])):
            attributes["body"] = MASK
    if body == log.body and attributes == log.attributes:
        return log
    return log._replace(body=body, attributes=attributes | {MARK: True})


def _masked_values(attributes: Mapping[str, Value]) -> dict[str, Value]:
    return {key: _masked_value(key, value) for key, value in attributes.items()}


def _masked_value(key: str, value: Value) -> Value:
    if is_credential_name(key) and not isinstance(value, bool) and value != "":
        return MASK
    if not isinstance(value, str) or not value or key == "code.file.path":
        return value
    if key == "url.query":
        return _masked_query(value)
    if key == "secret":  # the text decides whether it names an object
        return MASK if MASK in masked(f"secret={value}") else value
    return masked(value)


def _masked_query(query: str) -> str:
    return masked(f"?{query}")[1:] if query else query


def _mask_request(request: Request) -> bool:
    """Only a query, an error or a path through a proxy brings a credential into a request."""
    spans = request.trace.spans if request.trace else []
    errors = [span.error for span in spans if span.error]
    if not (request.query or request.error or errors or request.subresource == "proxy"):
        return False
    before = (request.path, request.query, request.error)
    request.path, request.query = masked(request.path), _masked_query(request.query)
    request.error = request.error and masked(request.error)
    if before == (request.path, request.query, request.error):
        if errors == list(map(masked, errors)):
            return False
    spans[:] = map(_masked_span, spans)
    return True


def _masked_span(span: Span) -> Span:
    attributes, error = _masked_values(span.attributes), span.error and masked(span.error)
    if attributes == span.attributes and error == span.error:
        return span
    return span._replace(attributes=attributes | {MARK: True}, error=error)
