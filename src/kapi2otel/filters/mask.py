"""Masking credentials. This stage is always on. docs/privacy.md says what it covers."""

import re
from collections.abc import Mapping
from functools import lru_cache

from kapi2otel.filters.credentials import BODY, HINTS, IS_STATUS, folded, is_credential_name, masked
from kapi2otel.filters.secret_errors import is_about_a_secret, without_values
from kapi2otel.model.counts import Count
from kapi2otel.model.records import STATUS_MESSAGE, CodePlace, LogRecord, Span
from kapi2otel.model.requests import Records, Request
from kapi2otel.model.text import MASK, SURELY_SHORT, Value, holding

MARK = "kapi2otel.masked"
_HINTS = {*HINTS, "stringdata"}


def mask(records: Records) -> None:
    logs = records.logs
    texts = [
        log.body if type(log.attributes) is CodePlace else f"{log.body} {log.attributes}"
        for log in logs
    ]
    for index in holding(texts, _HINTS, folded):
        log = _masked_log(logs[index])
        records.counts[Count.MASKED] += log is not logs[index]
        logs[index] = log
    # Most requests have one of a few queries and errors, which are searched once.
    queries = {each.query for each in records.requests}
    queries = set(filter(_holds_a_credential, queries)) if _holds_a_credential(*queries) else set()
    worded = [each for each in records.requests if each.error or each.detail]
    texts = [f"{each.resource} {each.error} {each.detail}" for each in worded]
    suspects = {id(worded[index]) for index in holding(texts, _HINTS, folded)}
    for request in records.requests:
        is_suspect = request.trace or id(request) in suspects or request.query in queries
        if is_suspect or "/proxy" in request.path:
            records.counts[Count.MASKED] += _mask_request(request)


def _holds_a_credential(*queries: str) -> bool:
    whole = "\n?".join(["", *queries])
    return masked(whole) != whole


def _masked_text(text: str, is_of_a_secret: bool = False) -> str:
    return masked(without_values(text) if is_of_a_secret or is_about_a_secret(text) else text)


def _masked_log(log: LogRecord) -> LogRecord:
    body = (_masked_again if len(log.body) <= SURELY_SHORT else _masked_text)(log.body)
    if body == log.body and type(log.attributes) is CodePlace:
        return log
    attributes = _masked_values(log.attributes)
    if "body" in attributes and re.search(BODY, log.body):
        if not re.match(IS_STATUS, str(attributes["body"])):
            attributes["body"] = MASK
    if body == log.body and attributes == log.attributes:
        return log
    return log._replace(body=body, attributes=attributes | {MARK: True})


def _masked_values(
    attributes: Mapping[str, Value], is_of_a_secret: bool = False
) -> dict[str, Value]:
    return {key: _masked_value(key, value, is_of_a_secret) for key, value in attributes.items()}


def _masked_value(key: str, value: Value, is_of_a_secret: bool) -> Value:
    if is_credential_name(key) and not isinstance(value, bool) and value != "":
        return MASK
    if not isinstance(value, str) or not value or key == "code.file.path":
        return value
    if key == "url.query":
        return _masked_query(value)
    if key == "secret":  # the text decides whether it names an object
        return MASK if MASK in masked(f"secret={value}") else value
    return _masked_text(value, is_of_a_secret and key in ("err", "error", STATUS_MESSAGE))


def _masked_query(query: str) -> str:
    return masked(f"?{query}")[1:] if query else query


def _mask_request(request: Request) -> bool:
    """Only a query, an error, an Event or a path through a proxy brings a credential into one."""
    spans = request.trace.spans if request.trace else []
    texts = {span.error for span in spans if span.error}
    root = spans[0].attributes if spans else {}
    texts |= {request.error or "", request.detail, str(root.get(STATUS_MESSAGE, ""))}
    path, query = str(root.get("url.path", request.path)), str(root.get("url.query", request.query))
    texts |= {path if "/proxy" in path else "", query and f"?{query}"}
    is_of_a_secret = request.resource == "secrets"
    if all(_masked_again(text, is_of_a_secret) == text for text in texts if text):
        return False
    request.path, request.query = masked(request.path), _masked_query(request.query)
    request.error = request.error and _masked_text(request.error, is_of_a_secret)
    request.detail = _masked_text(request.detail)
    spans[:] = (_masked_span(span, is_of_a_secret) for span in spans)
    return True


_masked_again = lru_cache(maxsize=1024)(_masked_text)


def _masked_span(span: Span, is_of_a_secret: bool) -> Span:
    attributes = _masked_values(span.attributes, is_of_a_secret)
    error = span.error and _masked_text(span.error, is_of_a_secret)
    if attributes == span.attributes and error == span.error:
        return span
    return span._replace(attributes=attributes | {MARK: True}, error=error)
