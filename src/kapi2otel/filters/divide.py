"""Dividing log records that are too long for a backend. It comes last, so that no mask is cut."""

from collections.abc import Iterator

from kapi2otel import limits
from kapi2otel.model.records import LogRecord
from kapi2otel.model.requests import Records


def divide(records: Records) -> None:
    if any(len(log.body) > limits.BODY_CHARACTERS for log in records.logs):
        records.logs = [part for log in records.logs for part in _parts(log)]


def _parts(log: LogRecord) -> Iterator[LogRecord]:
    if len(log.body) <= limits.BODY_CHARACTERS:
        yield log
        return
    for part, start in enumerate(range(0, len(log.body), limits.BODY_CHARACTERS), 1):
        body = log.body[start : start + limits.BODY_CHARACTERS]
        yield log._replace(body=body, attributes={**log.attributes, "kapi2otel.part": part})
